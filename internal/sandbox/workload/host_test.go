package workload

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestOnlyTheUsersOwnSandboxGetsWhatIsTheUsers(t *testing.T) {
	r := newUser(t)
	for typ, config := range map[string]string{"host-mount@1": "{path: /data}", "git-identity@1": "{}"} {
		r.refuses(Choice{Yes: true, Kits: []string{r.kit("k", withCapabilities(mixin, capability(typ, config)))}}, typ, "only a sandbox of")
	}
}

func TestCapabilitiesThatTheProviderLacksAreRefusedOrSkipped(t *testing.T) {
	r := newUser(t)
	const engine = "  - {type: com.docker.sandbox/dockerd@1, optional: true}\n"
	choose := func(can agentbox.Capabilities, capabilities ...string) (*Selection, error) {
		s := must(Select(t.Context(), r.host, Choice{Workload: "shell", Personal: true, Kits: []string{r.kit("k", withCapabilities(mixin, capabilities...))}}))
		t.Cleanup(s.Close)
		return s, s.chooseFor(can)
	}
	const privileged = "  - type: com.docker.sandbox/privileged@1\n"
	if s, err := choose(agentbox.Capabilities{Docker: true}, engine, privileged); err != nil || !s.setup.Docker {
		t.Errorf("got %+v, %v", s.setup, err)
	}
	s, err := choose(agentbox.Capabilities{}, engine)
	if r.shows(fmt.Sprint(s.Skipped()), "dockerd@1: this provider cannot run Docker"); err != nil || s.setup.Docker {
		t.Errorf("got %+v, %v", s.setup, err)
	}
	_, err = choose(agentbox.Capabilities{}, engine, privileged)
	r.shows(fmt.Sprint(err), "requires com.docker.sandbox/privileged@1")
	_, err = choose(agentbox.Capabilities{}, capability("host-mount@1", "{path: /data}"))
	r.shows(fmt.Sprint(err), "host-mount@1: this provider cannot write")
}

func TestOnMissingDecidesWhetherACredentialIsRequired(t *testing.T) {
	r := newUser(t)
	asking := func(config string, optional bool) Choice {
		entry := capability("credential@2", "{service: acme, phase: runtime, "+config+"}") + fmt.Sprintln("    optional:", optional)
		return Choice{Yes: true, Kits: []string{r.kit("k", withCapabilities(mixin, entry))}}
	}
	r.refuses(asking("apiKey: {name: KEY}", true), "requires the secret acme")
	r.refuses(asking("oauth: {tokenEndpoint: {host: api.test}}", false), "acme or a login")
	r.prints(r.boot(r.bundle(asking("onMissing: unauthenticated, apiKey: {name: KEY}", false))), "echo ${KEY-unset}", "unset")
	must(0, secret.StoreIn(r.host.Dirs.Config).Set(secret.Secret{Name: "acme", Value: "hunter2", Env: []string{"ACME"}, Hosts: []policy.Pattern{must(policy.ParsePattern("api.test"))}}))
	r.prints(r.boot(r.bundle(asking("apiKey: {name: KEY}", false))), "echo ${KEY:+set}; env | grep hunter2 || true", "set")
}

func TestKitThatHandsItsAgentTheSentinel(t *testing.T) {
	r := newUser(t)
	host := r.serve(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/token" {
			fmt.Fprint(w, `{"access_token": "hunter2-access"}`)
			return
		}
		known := strings.NewReplacer("hunter2-access", "login", "hunter2-key", "key")
		fmt.Fprintf(w, "[%s] [%s]", known.Replace(request.Header.Get("Authorization")), known.Replace(request.Header.Get("X-Key")))
	})
	boot := func(managed bool, phase string) *agentbox.Lease {
		return r.boot(r.bundle(Choice{Kits: []string{r.kit("k", withCapabilities(mixin,
			capability("network-policy@1", "{install: {allow: [api.test]}, runtime: {allow: [api.test]}}"),
			capability("credential@1", fmt.Sprintf(`
service: acme
phase: %s
apiKey: {name: KEY, proxyManaged: %v, inject: [{domain: api.test, header: X-Key}]}
oauth: {tokenEndpoint: {host: %q, path: /token}}`, phase, managed, host)),
			capability("lifecycle@1", `install: [{command: '[ $SBX_CRED_ACME_MODE = none ] || echo proxy-managed > /var/tmp/key', env: [SBX_CRED_ACME_MODE]}]`)))}}))
	}
	ask := "curl -sS -H 'X-Key: proxy-managed' -H 'Authorization: Bearer proxy-managed' https://" + host + "; echo ${KEY:+set}"
	lease := boot(false, "runtime")
	r.prints(lease, ask, "[Bearer proxy-managed] [proxy-managed]")
	r.shows(testenv.Sh(t, lease.Runner(), "curl -sS https://"+host+"/token?poll=1"), "access_token")
	r.prints(lease, ask, "[Bearer login] []")

	key := secret.Secret{Name: "acme", Value: "hunter2-key", Env: []string{"ACME"}, Hosts: []policy.Pattern{must(policy.ParsePattern(host))}}
	must(0, secret.StoreIn(r.host.Dirs.Config).Set(key))
	r.prints(boot(false, "runtime"), ask, "[Bearer key] [key]")
	r.prints(boot(true, "runtime"), ask, "[Bearer key] [key]set")
	r.prints(boot(true, "install"), ask, "[Bearer proxy-managed] [proxy-managed]")
}

func TestEveryonesNoProxyIsKept(t *testing.T) {
	r := newUser(t)
	lease := r.boot(r.bundle(Choice{
		Workload: r.kit("app", agentKit+"  ENV NO_PROXY=image.test\n"),
		Kits: []string{
			r.kit("new", mixin+"build: |\n  FROM scratch\n  ENV no_proxy='new.test, localhost'\n"),
			r.kit("old", "schemaVersion: '2'\nkind: mixin\nname: old\nenvironment: {variables: {NO_PROXY: old.test}}\n"),
		},
	}))
	must(0, lease.Runner().Setenv(t.Context(), "NO_PROXY=user.test"))
	r.prints(lease, `[ "$NO_PROXY" = "$no_proxy" ] && echo $NO_PROXY | tr , '\n' | grep -E 'test$|^localhost$' | sort`, "image.test\nlocalhost\nnew.test\nold.test\nuser.test")
}
