package forgetest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/github"
)

func TestGitHub(t *testing.T) {
	current := token
	Contract(t, gitHub(t, github.New, &current).Subject)
}

// gitHub accepts the token that current holds.
func gitHub(t *testing.T, connect func(forge.Account) forge.Forge, current *string) *standIn {
	s := newStandIn(t, "acme/demo", connect)
	s.authorized = func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+*current }
	s.throttle = func(w http.ResponseWriter) { w.WriteHeader(http.StatusForbidden) }
	user := func(login string) object {
		return object{"login": login, "type": choose(strings.HasSuffix(login, "[bot]"), "Bot", "User")}
	}
	request := func(p *pull) object {
		return object{"number": p.number, "title": p.title, "body": nil, "state": "open", "user": user(p.user),
			"base": object{"ref": "main", "sha": p.base, "repo": object{"full_name": s.Repository}},
			"head": object{"ref": p.branch, "sha": p.head, "repo": object{"full_name": p.headProject}}}
	}
	comment := func(n *note) object { // its line is null once the code has moved
		return object{"id": n.id, "body": n.body, "user": user(n.user), "created_at": n.time(), "path": n.path, "line": nil, "original_line": n.line}
	}
	deliver := func(event, sender string, payload object) {
		payload["sender"], payload["repository"] = user(sender), object{"full_name": s.Repository}
		s.deliver(payload, "X-GitHub-Event: "+event, "X-GitHub-Delivery: {id}", "X-Hub-Signature-256: sha256={mac}")
	}
	s.changed = func(p *pull, opened bool) {
		deliver("pull_request", p.user, object{"action": choose(opened, "opened", "synchronize"), "pull_request": request(p)})
	}
	s.said = func(p *pull, n *note) {
		if n.path != "" {
			deliver("pull_request_review_comment", n.user, object{"action": "created", "comment": comment(n), "pull_request": request(p)})
		} else {
			deliver("issue_comment", n.user, object{"action": "created", "comment": comment(n), "issue": object{"number": p.number, "pull_request": object{}}})
		}
	}
	const repo = " /api/v3/repos/acme/demo"
	s.route("GET /api/v3/user", func(call) any { return user(s.Self) })
	s.route("GET"+repo+"/pulls/{n}", func(c call) any { return request(c.pull) })
	s.route("GET"+repo+"/issues/{n}/comments", s.linked(func(n *note) object { return choose(n.path == "", comment(n), nil) }))
	s.route("GET"+repo+"/pulls/{n}/comments", s.linked(func(n *note) object { return choose(n.path != "", comment(n), nil) }))
	s.route("GET"+repo+"/pulls/{n}/reviews", func(call) any {
		return []object{{"id": 1, "body": "", "state": "COMMENTED", "user": user(s.Reader)}, {"id": 2, "body": "a draft", "state": "PENDING", "user": user(s.Reader)},
			{"id": 3, "body": "coverage fell", "state": "COMMENTED", "user": user("coverage[bot]")}}
	})
	s.route("POST"+repo+"/issues/{n}/comments", func(c call) any { return s.write(c, c.text("body")) })
	s.route("PATCH"+repo+"/issues/comments/{id}", func(c call) any { return s.write(c, c.text("body")) })
	s.route("POST"+repo+"/statuses/{sha}", func(c call) any { return s.setStatus(c, "context", "pending", "success", "failure") })
	s.route("GET"+repo+"/collaborators/{user}/permission", func(c call) any {
		permission, known := map[string]string{s.Writer: "write", s.Reader: "read"}[c.PathValue("user")]
		return choose[any](known, object{"permission": permission}, http.StatusNotFound)
	})
	s.git("/acme/demo", func() string { return basic("x-access-token", *current) }, func(p *pull) string { return fmt.Sprintf("refs/pull/%d/head", p.number) })
	return s
}

func TestGitHubApp(t *testing.T) {
	key := must[*rsa.PrivateKey](t)(rsa.GenerateKey(rand.Reader, 1024))
	text := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	current, minted, life := "ghs_first", 0, time.Hour
	s := gitHub(t, func(account forge.Account) forge.Forge {
		return must[forge.Forge](t)(github.NewApp(account, choose(account.Token == token, "42", "43"), text))
	}, &current)
	s.Self = "agentbox[bot]"
	asInstallation := s.authorized
	s.authorized = func(r *http.Request) bool {
		if !strings.HasPrefix(r.URL.Path, "/api/v3/app") && !strings.HasSuffix(r.URL.Path, "/installation") {
			return asInstallation(r) && r.URL.Path != "/api/v3/user"
		}
		parts := append(strings.Split(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "."), "", "")
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
		var claims struct {
			Iss      string
			Iat, Exp int64
		}
		digest, now := sha256.Sum256([]byte(parts[0]+"."+parts[1])), time.Now().Unix()
		return rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, digest[:], signature) == nil && json.Unmarshal(payload, &claims) == nil &&
			claims.Iss == "42" && claims.Iat <= now && now < claims.Exp && claims.Exp <= now+600
	}
	s.route("GET /api/v3/app", func(call) any { return object{"slug": "agentbox"} })
	s.route("GET /api/v3/repos/acme/demo/installation", func(call) any { return object{"id": 7} })
	s.route("POST /api/v3/app/installations/7/access_tokens", func(c call) any {
		if minted++; fmt.Sprint(c.in["repositories"]) != "[demo]" {
			t.Errorf("the token is not for one repository: %v", c.in)
		}
		return object{"token": current, "expires_at": time.Now().Add(life)}
	})
	Contract(t, s.Subject)

	ref := forge.PullRequestRef{Owner: "acme", Repo: "demo", Number: 1}
	for lasting, want := range map[time.Duration]int{time.Hour: 1, time.Minute: 3} {
		minted, life = 0, lasting
		app := s.Connect(false)
		for range 3 {
			must[forge.Remote](t)(app.Remote(t.Context(), forge.PullRequest{PullRequestRef: ref}))
		}
		if minted != want {
			t.Errorf("%d tokens of %v for three uses, want %d", minted, life, want)
		}
	}
	ref.Repo = "other"
	if _, err := s.Connect(false).PullRequest(t.Context(), ref); !errors.Is(err, forge.ErrRefused) || !strings.Contains(err.Error(), "not installed on acme/other") {
		t.Error(err)
	}
}
