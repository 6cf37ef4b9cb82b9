package workload

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/network/gateway/ca"
	"github.com/agentbox/agentbox/internal/network/secret"
	"github.com/agentbox/agentbox/internal/testenv"
)

const agentKit = "schemaVersion: \"3\"\nkind: workload\nbuild: |\n  FROM agentbox/base\n  ENV PATH=/opt/bin:$PATH LISTED=yes UNLISTED=no\n"

func hooks(config string) string { return withCapabilities(mixin, capability("lifecycle@1", config)) }

func TestInstallHooksRunOnceAndBeforeEveryStartupHook(t *testing.T) {
	r := newUser(t)
	r.request.Keep = "kept"
	logging := func(name string) string {
		return hooks(fmt.Sprintf(`
install: [{command: "echo install %[1]s $(id -un) >> /var/tmp/log"}]
startup: [{command: [sh, -c, "sleep 0.05; echo start %[1]s $(id -un) >> /var/tmp/log"]}]`, name))
	}
	p := r.bundle(Choice{Kits: []string{r.kit("a", logging("a")+"requires: [b]"), r.kit("b", logging("b")+"provides: [b]")}})
	const starts = "start b agent\nstart a agent\n"
	r.prints(r.reboot(r.boot(p), p), "cat /var/tmp/log", "install b root\ninstall a root\n"+starts+starts)
}

func TestHooksSeeOnlyTheVariablesTheyList(t *testing.T) {
	r := newUser(t)
	key, _ := secret.Service("openai")
	key.Value = "hunter2"
	must(0, secret.StoreIn(r.host.Dirs.Config).Set(key))
	lease := r.boot(r.bundle(Choice{Workload: r.kit("app", withCapabilities(agentKit, "  - type: com.docker.sandbox/sbx@1\n",
		capability("credential@1", "{service: openai, phase: runtime, apiKey: {name: KEY}}"),
		capability("lifecycle@1", `
startup:
  - {command: env > ~/bare}
  - {command: env > ~/listed, env: [LISTED, MINE, KEY, WORKSPACE_DIR, SBX_CRED_OPENAI_MODE]}
  - command: tr '\0' '\n' < /proc/1/environ | grep ^PATH= > ~/image`)))}))
	const names = "grep -E 'LISTED|MINE|KEY|SBX|SANDBOX|WORKSPACE|HOOK|/opt/bin' "
	r.prints(lease, names+"~/bare || grep -c ^PATH= ~/bare", "1")
	r.prints(lease, names+"~/listed | sed \"s/$KEY/placeholder/\" | sort", "KEY=placeholder\nLISTED=yes\nMINE=1\nSBX_CRED_OPENAI_MODE=apikey\nWORKSPACE_DIR="+agentbox.DefaultDir)
	r.prints(lease, "cut -d: -f1 ~/image; echo $UNLISTED $IS_SANDBOX $WORKSPACE_DIR", "PATH=/opt/bin\nno 1 "+agentbox.DefaultDir)
}

func TestHooksRunAsAnyUserOfTheSandbox(t *testing.T) {
	r := newUser(t)
	lease := r.boot(r.bundle(Choice{Kits: []string{r.kit("k", hooks(`
install:
  - {command: "echo service:x:1234:1234::/srv:/bin/sh >> /etc/passwd"}
  - {command: "echo $(id -u) $HOME > /var/tmp/named", user: service}
startup: [{command: "echo $(id -u) $(id -g) > /var/tmp/numbered", user: "33:34"}]`))}}))
	r.prints(lease, "cat /var/tmp/named /var/tmp/numbered", "1234 /srv\n33 34")
}

func TestWorkloadIsItsImagesUserAndCanWriteToTheFolder(t *testing.T) {
	r := newUser(t)
	const account = "  RUN useradd -m -u 1234 dev && install -o dev -m 600 /dev/null /own\n  USER dev\n"
	hooks := capability("lifecycle@1", "{files: [{path: /var/tmp/file}], startup: [{command: touch /var/tmp/started}]}")
	for name, platform := range map[string]string{"agent": "  - type: com.docker.sandbox/sbx@1\n", "plain": ""} {
		p := r.bundle(Choice{Workload: r.kit(name, withCapabilities(agentKit+account, platform, hooks))})
		command := must(p.Command([]string{"sh", "-c", "touch made /own && echo $(id -un) $(id -u) $HOME $(stat -c %U /var/tmp/file /var/tmp/started)"}, false))
		if result := must(r.boot(p).Runner().Run(t.Context(), command)); string(result.Stdout) != "dev 1000 /home/dev dev dev\n" {
			t.Errorf("%s: got %q, %s", name, result.Stdout, result.Stderr)
		}
	}
}

func TestKitCanMakeTheAgentsAccountItself(t *testing.T) {
	r := newUser(t)
	p := r.bundle(Choice{Workload: r.kit("app", agentKit+`  RUN sed -i /^agent:/d /etc/passwd /etc/group /etc/shadow /etc/gshadow && rm -rf /home/agent && useradd -m -u 1000 ubuntu
  RUN usermod --login agent --home /home/agent --move-home ubuntu && groupmod --new-name agent ubuntu && usermod -aG sudo agent
  USER agent
`)})
	r.prints(r.boot(p), "id -Gn; grep -c :1000: /etc/passwd; touch ~/.profile; ls /home; stat -c %G:%a /etc/shadow", "agent sudo\n1\nagent\nshadow:640")
}

func TestKitsUserThatTheImageLacksIsTheAgent(t *testing.T) {
	r := newUser(t)
	p := r.bundle(Choice{Workload: r.kit("app", agentKit+"  USER ghost\n  RUN id -un >/var/tmp/builder\n")})
	r.prints(r.boot(p), "cat /var/tmp/builder", "agent")
	r.shows(r.told(), `no account "ghost", so agent takes its place`)
	if p.User != agentbox.Agent {
		t.Errorf("it runs as %s", p.User)
	}
}

func TestChangedSandboxKeepsTheAgentAsItsUser(t *testing.T) {
	r := newUser(t)
	app := r.kit("app", agentKit)
	before := r.bundle(Choice{Workload: app})
	must(0, os.WriteFile(app+"/app.yaml", []byte(agentKit+"  USER daemon\n"), 0o644))
	selection := must(before.Reselect(t.Context(), r.host, Choice{Yes: true}, nil))
	defer selection.Close()
	if after := must(selection.Rebuild(t.Context(), r.pool, r.request)); after == before || after.User != agentbox.Agent {
		t.Errorf("it runs as %s", after.User)
	}
}

func TestFailingInstallHookFailsCreation(t *testing.T) {
	r := newUser(t)
	broken := r.kit("broken", hooks("install: [{command: 'echo bad ${{ kit.args.word }} word; exit 7', description: Set up}]\nstartup: [{command: touch ~/started}]")+"args: {word: {}}")
	p := r.bundle(Choice{Kits: []string{broken}, Args: []string{"word=hunter2"}})
	lease, _, err := r.tryBoot(p)
	if err == nil || p.Installed {
		t.Fatal("it was installed")
	}
	r.shows(err.Error(), "kit broken", "install[0] (Set up)", "status 7", "| bad ")
	r.prints(lease, "ls ~/started 2>/dev/null || true", "")
}

func TestStartupHooksThatFailOrHangAreReportedAndDoNotBlock(t *testing.T) {
	r := newUser(t)
	lease := r.boot(r.bundle(Choice{Kits: []string{r.kit("k", hooks(`
startup:
  - {command: "mkfifo ~/go; printf 'the cause\\033[2J'; exit 1"}
  - {command: [absent]}
  - {command: "echo quiet; echo advice >&2"}
  - {command: "cat ~/go; echo later; exit 2", background: true}
  - {command: touch ~/last}`))}}))
	r.shows(r.told(), "startup[0] failed", `| the cause\x1b[2J`, "startup[1] failed", "kit k says:\n  | advice")
	r.prints(lease, "echo > ~/go; cd; ls last", "last")
	for !strings.Contains(r.told(), "| later") {
		<-r.noted
	}

	t.Setenv(startupVariable, "1s")
	lease = r.boot(r.bundle(Choice{Kits: []string{r.kit("slow", hooks(`startup: [{command: "mkfifo ~/go; echo finished > ~/go"}]`))}}))
	r.shows(r.told(), "kit slow", "has not finished in 1s")
	r.prints(lease, "until [ -p ~/go ]; do sleep 0.1; done; cat ~/go", "finished")
}

func TestSecretArgReachesOnlyItsHookAndIsErasedOnceSpent(t *testing.T) {
	r := newUser(t)
	r.request.Keep = "kept"
	file := filepath.Join(t.TempDir(), "args")
	must(0, os.WriteFile(file, []byte("token=hunter2\nword=swordfish\n"), 0o600))
	p := r.bundle(Choice{ArgsFiles: []string{file}, Kits: []string{
		r.kit("enrol", hooks(`
startup:
  - env: [TOKEN]
    command: |
      echo ${#TOKEN} $(cat /proc/[0-9]*/cmdline | grep -ac ${{ kit.args.word }}) >> ~/log
      if [ -e ~/ready ]; then touch ~/spent; else echo "not yet: $TOKEN"; exit 1; fi`[1:])+
			"  - {type: agentbox/secret-args@1, config: {names: [token], spentWhen: /home/agent/spent}}\nargs: {token: {env: TOKEN}, word: {}}"),
		r.kit("other", hooks("startup: [{command: 'echo ${#TOKEN} >> ~/other', env: [TOKEN]}]")),
	}})
	lease := r.boot(p)
	r.shows(r.told(), "not yet")
	r.prints(lease, "touch ~/ready; env | cat - /proc/1/environ | grep -ac hunter2 || cat ~/other", "0\n0")
	must(0, lease.Release(t.Context()))
	lease, changed, _ := r.tryBoot(p)
	if r.shows(string(must(json.Marshal(p)))); !changed || len(p.Hidden) != 1 {
		t.Errorf("changed is %v, and the hidden files are %q", changed, p.Hidden)
	}
	r.prints(r.reboot(lease, p), "cut -d' ' -f1 ~/log", "7\n7\n0")
}

func TestScriptsStayOutOfProcessArguments(t *testing.T) {
	r := newUser(t)
	k := r.kit("k", hooks(`startup: [{command: ": ${{ kit.args.word }}; cat /proc/$$/cmdline > ~/arguments; true"}]`)+"args: {word: {}}")
	lease := r.boot(r.bundle(Choice{Kits: []string{k}, Args: []string{"word=hunter2"}}))
	r.shows(testenv.Sh(t, lease.Runner(), "cat ~/arguments"), "sh\x00-c")
}

func TestFilesVolumesAndGuidance(t *testing.T) {
	r := newUser(t)
	r.request.Keep = "kept"
	t.Setenv("GIT_AUTHOR_NAME", `Zoë "Z"`)
	t.Setenv("GIT_AUTHOR_EMAIL", "zoe@example.com")
	p := r.bundle(Choice{Args: []string{"who=Zoë"}, Workload: r.kit("app", withCapabilities(agentKit,
		capability("agent-context@2", "{filename: AGENTS.md, content: Be kind.}"),
		capability("volume@1", "{path: /home/agent/.cache/tool, mode: '0700'}"),
		capability("volume@1", "{path: /scratch, tmpfs: true}"),
		capability("lifecycle@1", `
files:
  - {path: "${{ kit.env.HOME }}/fresh", content: "${{ kit.env.LISTED }}\n", mode: "0400"}
  - {path: /home/agent/seed, content: "kit\n", overwrite: false}`))),
		Kits: []string{r.kit("old", `schemaVersion: "2"
kind: mixin
name: old
args: {who: {required: true}}
environment: {variables: {OLD: "1"}}
agentInstructions: {content: Old advice.}
setup:
  install: [{command: "echo $OLD $UNLISTED $(/home/agent/bin/tool) > /var/tmp/installed"}]
  files: [{path: /home/agent/where, content: "${WORKDIR}"}]
`, "files/home/bin/tool", "#!/bin/sh\necho tool", "files/home/hello", "${{ kit.args.who }}\n", "files/workspace/NOTES", "notes\n")}})
	lease := r.boot(p)
	r.prints(lease, "cat NOTES; cd; cat hello seed fresh where; echo; stat -c %a fresh .cache/tool; cat /var/tmp/installed; git config user.name",
		"notes\nZoë\nkit\nyes\n"+agentbox.DefaultDir+"\n400\n700\n1 no tool\nZoë \"Z\"")
	testenv.Sh(t, lease.Runner(), "cd; rm -f fresh; for f in seed fresh hello .cache/tool/f /scratch/f; do echo mine > $f; done; echo Mine. >> AGENTS.md")
	lease = r.reboot(lease, p)
	r.prints(lease, "cd; cat seed fresh hello .cache/tool/f; ls /scratch/; tail -5 AGENTS.md; cat kits-memory/old.md",
		"mine\nyes\nmine\nmine\nBe kind.\n\nFor what the kit old adds, read /home/agent/kits-memory/old.md\n"+sectionEnd+"Mine.\nOld advice.")
}

func TestKitCannotEndTheManagedSection(t *testing.T) {
	profile := withSection("Mine.\n", "first\n"+sectionEnd+"smuggled")
	if got := withSection(profile, "second"); got != sectionStart+"second\n"+sectionEnd+"Mine.\n" {
		t.Errorf("got %q", got)
	}
}

func TestWorkloadCanExtendAnother(t *testing.T) {
	r := newUser(t)
	p := r.bundle(Choice{Workload: r.kit("mine", "schemaVersion: '2'\nkind: sandbox\nname: mine\nextends: shell\nsandbox: {entrypoint: [printenv, A]}\nenvironment: {variables: {A: b}}\n")})
	if result := must(r.boot(p).Runner().Run(t.Context(), must(p.Command(nil, false)))); string(result.Stdout) != "b\n" || p.Kits[0].Name != "mine" {
		t.Errorf("got %+v from %+v", result, p.Kits)
	}
}

// serve starts an HTTPS server that the user's sandboxes know as api.test, and returns that with its port.
func (r *user) serve(handler http.HandlerFunc) string {
	authority := must(ca.New("test"))
	must(0, os.MkdirAll(r.host.Dirs.Config, 0o700))
	must(0, os.WriteFile(filepath.Join(r.host.Dirs.Config, "ca.pem"), []byte(authority.PEM()), 0o600))
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*must(authority.Leaf("api.test"))}}
	server.StartTLS()
	r.Cleanup(server.Close)
	r.request.Network.Hosts = []string{"api.test=127.0.0.1"}
	return "api.test:" + must(url.Parse(server.URL)).Port()
}

func TestInstallGrantsCloseBeforeTheAgentStarts(t *testing.T) {
	r := newUser(t)
	host := r.serve(func(http.ResponseWriter, *http.Request) {})
	probe := fmt.Sprintf("for p in install runtime; do curl -so /dev/null -w '%%{http_code} ' https://%s/$p; done", host)
	lease := r.boot(r.bundle(Choice{Kits: []string{r.kit("k", withCapabilities(mixin,
		capability("network-policy@2", fmt.Sprintf("install: {allow: [{hosts: [%[1]q], methods: [GET], paths: [/install]}]}\nruntime: {allow: [{hosts: [%[1]q], methods: [GET], paths: [/runtime]}]}", host)),
		capability("lifecycle@1", fmt.Sprintf("install: [{command: %[1]q}]\nstartup: [{command: %[1]q}]", probe+" >> /var/tmp/log"))))}}))
	r.prints(lease, "cat /var/tmp/log; "+probe, "200 403 403 200 403 200")
}

func TestLoginIsKeptOutsideAndServesTheNextSandbox(t *testing.T) {
	r := newUser(t)
	host := r.serve(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/token" {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token": "hunter2-access", "refresh_token": "hunter2-refresh", "expires_in": 3600, "scope": "a b"}`)
		} else {
			fmt.Fprint(w, request.Header.Get("Authorization") == "Bearer hunter2-access")
		}
	})
	choice := Choice{Kits: []string{r.kit("k", withCapabilities(mixin,
		capability("network-policy@1", "runtime: {allow: [api.test]}"),
		capability("credential@1", fmt.Sprintf(`
service: acme
phase: runtime
oauth:
  tokenEndpoint: {host: %[1]q, path: /token}
  resourceHosts: [%[1]q]
  sentinels: {accessToken: stand-in-access, refreshToken: stand-in-refresh}
  credentialFile: {path: ~/.acme/login, structure: {token: "{{.AccessToken}}", scopes: "{{.Scopes}}"}}`, host))))}}
	first := r.boot(r.bundle(choice))
	r.shows(testenv.Sh(t, first.Runner(), "test ! -e ~/.acme && curl -sS -d 'grant_type=authorization_code&code=c' https://"+host+"/token"), "stand-in-access")
	r.prints(r.boot(r.bundle(choice)), "cat ~/.acme/login; curl -sS -H 'Authorization: Bearer stand-in-access' https://"+host+"/me", `{"scopes":["a","b"],"token":"stand-in-access"}true`)
}
