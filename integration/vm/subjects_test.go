//go:build integration && linux

package vm

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/link"
	"github.com/agentbox/agentbox/internal/network/secret"
)

// A subject is one kind of write that agentbox acknowledges.
type subject struct {
	name string
	// Disks are its own, since on ext4 one program's sync commits the others' names.
	// Each is mounted at /mnt/NAME, and the first has agentbox's home.
	disks []string
	// A write is stopped within the first so many changes to the watched folder.
	watched string
	changes int
	// Open starts what the subject needs. Found counts the writes that are there,
	// and fails if one is not whole. Write returns once its nth is acknowledged.
	open func(*writer) (found func() int, write func(n int))
}

func subjects(slowToo bool) []subject {
	all := []subject{
		{"secret", []string{"secret"}, "/mnt/secret/home/config/secrets", 3, setSecrets},
		{"revocation", []string{"mesh"}, "/mnt/mesh/home/state/mesh", 12, revokeNodes},
		{"webhook", []string{"server"}, "/mnt/server/home/state/server", 12, deliverWebhooks},
		{"apply", []string{"apply", "apply-tree"}, "/mnt/apply-tree/repo/src", 2 * files, applyWork},
	}
	if slowToo {
		all = append(all,
			subject{name: "clone", disks: []string{"clone", "clone-tree"}, open: makeClones},
			subject{name: "branch", disks: []string{"branch", "branch-tree"}, open: branchWork})
	}
	return all
}

func setSecrets(w *writer) (func() int, func(int)) {
	value := func(n int) string { return strings.Repeat(fmt.Sprintf("%07d,", n), 1500) } // of several blocks
	found := func() (n int) {
		w.agentbox("", "secret", "ls")
		stored := get(secret.StoreIn(w.home() + "/config").Get("token")).Value
		if _, err := fmt.Sscanf(strings.TrimLeft(stored, "0"), "%d,", &n); err != nil || stored != value(n) {
			failf("the secret is torn: %.100q", stored)
		}
		return n
	}
	return found, func(n int) {
		w.agentbox(value(n), "secret", "set", "token", "--host", "api.test", "--env", "TOKEN")
	}
}

func revokeNodes(w *writer) (func() int, func(int)) {
	const address = "127.0.0.1:8443"
	w.serve("listen=", "mesh", "serve", "--host", "127.0.0.1", "--listen", address)
	ctx, plane := context.Background(), admin.Local(w.home()+"/state/mesh")
	if *round == 0 {
		check(os.WriteFile("/tmp/policy.yaml", []byte("roles: [{name: agent}]"), 0o600))
		w.agentbox("", "mesh", "policy", "apply", "/tmp/policy.yaml")
	}
	found := func() int {
		w.agentbox("", "mesh", "audit", "--verify")
		revoked := slices.DeleteFunc(get(plane.Nodes(ctx)), func(n admin.Node) bool { return n.State != "revoked" })
		audited := 0
		check(plane.Audit(ctx, audit.Filter{Event: "node.revoke"}, func(audit.Entry) error { audited++; return nil }))
		if audited != len(revoked) {
			failf("%d nodes are revoked, and %d revocations audited", len(revoked), audited)
		}
		return audited
	}
	enrol := func() string {
		token := get(plane.CreateToken(ctx, admin.TokenRequest{Role: "agent"}))
		node := link.New(link.Config{ControlPlane: address, Token: token.Secret})
		ctx, leave := context.WithCancel(ctx)
		defer leave()
		go node.Run(ctx) //nolint:errcheck // its status has the error
		for {
			status, changed := node.Status()
			if status.Session != nil {
				return status.ID
			} else if status.Ended {
				failf("enrol: %v", status.Err)
			}
			<-changed
		}
	}
	// They are enrolled beforehand, so that all the changes watched are revocations'.
	var members []string
	for !*last && len(members) < 1+7*(*round%2) {
		members = append(members, enrol())
	}
	return found, func(int) {
		if len(members) == 0 {
			members = append(members, enrol())
		}
		w.agentbox("", "mesh", "revoke", members[0])
		members = members[1:]
	}
}

func deliverWebhooks(w *writer) (func() int, func(int)) {
	const address, key = "127.0.0.1:8780", "the secret of the webhook"
	forge := httptest.NewServer(http.NotFoundHandler())
	config := "forges: [{kind: gitea, url: '" + forge.URL + "', token: {env: FORGE_TOKEN}, webhook_secret: {env: FORGE_HOOK}}]"
	check(os.WriteFile("/tmp/server.yaml", []byte(config), 0o600))
	os.Setenv("FORGE_TOKEN", "token")
	os.Setenv("FORGE_HOOK", key)
	w.serve(`"serving"`, "serve", "--config", "/tmp/server.yaml", "--listen", address)
	ask := func(method, path, body string, header http.Header) []byte {
		request := get(http.NewRequest(method, "http://"+address+path, strings.NewReader(body)))
		request.Header = header
		response, err := http.DefaultClient.Do(request)
		check(err)
		defer response.Body.Close()
		answer := get(io.ReadAll(response.Body))
		if response.StatusCode != http.StatusOK {
			failf("%s %s: %s: %s", method, path, response.Status, answer)
		}
		return answer
	}
	found := func() int {
		token := strings.TrimSpace(string(get(os.ReadFile(w.home() + "/state/server/token"))))
		var newestFirst []struct{ Subject string }
		check(json.Unmarshal(ask(http.MethodGet, "/v1/deliveries?limit=10000", "", http.Header{"Authorization": {"Bearer " + token}}), &newestFirst))
		for i, delivery := range newestFirst {
			if delivery.Subject != fmt.Sprint("acme/shop#", len(newestFirst)-i) {
				failf("the deliveries have a gap: %v", newestFirst)
			}
		}
		return len(newestFirst)
	}
	return found, func(n int) {
		body := fmt.Sprintf(`{"action": "opened", "sender": {"login": "author"}, "repository": {"full_name": "acme/shop"},
			"pull_request": {"number": %d, "base": {"sha": "%040d"}, "head": {"sha": "%040[1]d"}}}`, n, 0)
		signature := hmac.New(sha256.New, []byte(key))
		signature.Write([]byte(body))
		ask(http.MethodPost, "/webhooks", body, http.Header{
			"X-Gitea-Event": {"pull_request"}, "X-Gitea-Event-Type": {"pull_request"},
			"X-Gitea-Delivery": {fmt.Sprint(n)}, "X-Gitea-Signature": {hex.EncodeToString(signature.Sum(nil))},
		})
	}
}
