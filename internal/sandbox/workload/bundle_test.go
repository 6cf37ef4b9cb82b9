package workload

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

func TestConsentIsAskedOnceAndAgainOnlyForMore(t *testing.T) {
	r := newUser(t)
	choice := Choice{Kits: []string{r.kit("net", withCapabilities(mixin+"args: {host: {default: a.test}}\n",
		capability("network-policy@1", "runtime: {allow: [b.test, '${{ kit.args.host }}']}"), capability("port@1", "container: 3000")))}}
	r.refuses(choice, "no terminal", "--yes")
	r.shows(r.told(), "the kit net", "a.test", "b.test", "3000")

	asked, answer := 0, false
	r.host.Confirm = func(context.Context, string) (bool, error) { asked++; return answer, nil }
	if _, err := r.tryBundle(choice); fault.Status(err) != fault.StatusNo {
		t.Errorf("after no: %v", err)
	}
	answer = true
	must(r.tryBundle(choice))
	must(r.tryBundle(choice))
	if asked != 2 {
		t.Errorf("asked %d times, want 2", asked)
	}
	r.notes, choice.Args = nil, []string{"host=c.test"}
	must(r.tryBundle(choice))
	if r.shows(r.told(), "c.test"); asked != 3 || strings.Contains(r.told(), "b.test") {
		t.Errorf("asked %d times, last about %q", asked, r.told())
	}
}

func TestWhatCannotMakeASandboxIsRefused(t *testing.T) {
	r := newUser(t)
	needy := r.kit("needy", mixin+"args: {token: {required: true, env: AGENTMESH_BOOTSTRAP_TOKEN}}\n")
	r.refuses(Choice{Workload: needy}, "needy is a mixin")
	r.refuses(Choice{Kits: []string{"codex"}}, "--kit codex is a workload")
	r.refuses(Choice{Kits: []string{needy}}, "needy.yaml line 3: args.token: is required", "--kit-args-file")
	r.refuses(Choice{Kits: []string{needy}, Args: []string{"token=abmesh1.hunter2"}}, "do not interoperate", "--kit agentmesh")
	r.shows(r.told(), "--kit-arg token looks like a secret", "history")
	r.bundle(Choice{Kits: []string{needy}, Args: []string{"token=upstream"}})
	r.refuses(Choice{Kits: []string{r.kit("add", mixin+"build: |\n  FROM scratch\n  MOVE a b\n")}}, `add.yaml line 5: there is no instruction "MOVE"`)
	r.refuses(Choice{Kits: []string{r.kit("deb", mixin+"requires: [deb/git, deb/absent]\n")}}, "requires[1]: needs deb/absent")
	r.refuses(Choice{Yes: true, Kits: []string{r.kit("key", withCapabilities(mixin, capability("credential@1", "{service: acme, phase: runtime, apiKey: {name: KEY}}")))}},
		"requires the secret acme", "secret set acme")
}

func TestDockerfileRunsInASandboxAndIsCached(t *testing.T) {
	r := newUser(t)
	choice := Choice{Args: []string{"word=" + rand.Text()}, Workload: r.kit("app", `schemaVersion: "3"
kind: workload
args: {word: {required: true, buildArg: WORD}}
`, "app.dockerfile", `FROM agentbox/base AS build
ARG WORD
COPY blob /src/
RUN echo "$(id -un) ${#WORD}" > /src/made && chmod 640 /src/made && cat /proc/sys/kernel/random/uuid > /src/id

FROM agentbox/base
COPY --from=build /src /opt/app
ENV PATH=/opt/app:$PATH
USER agent
WORKDIR /home/agent/app
RUN id -un > who && rm /usr/bin/curl
ENTRYPOINT ["cat"]
CMD ["/opt/app/made"]
`, "blob", "\x00\xff\r\n"), Kits: []string{r.kit("extra", mixin+"build: |\n  FROM agentbox/base\n  ENV PATH=/extra:$PATH EXTRA=1\n  COPY tool /usr/local/bin/\n  CMD [\"false\"]\n", "tool", "#!/bin/sh\necho tool")}}
	p := r.bundle(choice)
	r.prints(r.boot(p), `cd /opt/app; cat made /home/agent/app/who; stat -c %a made blob; od -An -tx1 blob; tool; command -v curl || echo $EXTRA ${PATH%%:*} ${PATH##*:}`,
		"root 26\nagent\n640\n755\n 00 ff 0d 0a\ntool\n1 /opt/app /extra")
	if command := must(p.Command(nil, false)); !slices.Equal(command.Args, []string{"cat", "/opt/app/made"}) || p.Dir != "/home/agent/app" {
		t.Errorf("got %+v in %s", command, p.Dir)
	}
	if again := r.bundle(choice); !slices.Equal(again.Image.Layers, p.Image.Layers) {
		t.Error("it was built again")
	}
}

func TestFailedBuildShowsItsLineAndLog(t *testing.T) {
	r := newUser(t)
	broken := r.kit("broken", mixin+"args: {word: {buildArg: WORD}}\nbuild: |\n  FROM agentbox/base\n  ARG WORD\n  RUN echo no $WORD here; exit 3\n")
	_, err := r.tryBundle(Choice{Kits: []string{broken}, Args: []string{"word=hunter2"}, Yes: true})
	if err == nil {
		t.Fatal("it was built")
	}
	r.shows(err.Error(), "broken.yaml line 7: RUN", "status 3", " here")
}

func TestKeptSandboxIsReusedOnlyForTheSameKits(t *testing.T) {
	r := newUser(t)
	a, b := r.kit("a", mixin+"args: {x: {required: true}, y: {default: d}}\n"), r.kit("b", mixin)
	p := r.bundle(Choice{Kits: []string{a}, Args: []string{"x=hunter2"}})
	differs := func(choice Choice) string {
		s := must(Select(t.Context(), r.host, choice))
		defer s.Close()
		return s.Differs(p)
	}
	for _, same := range [][]string{nil, {"x=hunter2", "y=d"}} {
		if got := differs(Choice{Workload: "shell", Kits: []string{a + "/"}, Args: same}); got != "" {
			t.Errorf("with %q: %s", same, got)
		}
	}
	r.shows(differs(Choice{Workload: "codex", Kits: []string{a}}), "it runs shell, not codex")
	r.shows(differs(Choice{Workload: "shell"}), "it also has the kit "+a)
	r.shows(differs(Choice{Workload: "shell", Kits: []string{a, b}}), "it lacks the kit "+b)
	r.shows(differs(Choice{Workload: "shell", Kits: []string{a}, Args: []string{"x=other"}}), "another value of the arg a.x")
	must(0, os.WriteFile(a+"/a.yaml", []byte(mixin), 0o600))
	r.shows(differs(Choice{Workload: "shell", Kits: []string{a}}), "has changed")
}

func TestCommand(t *testing.T) {
	shell := Bundle{Cmd: []string{"bash"}}
	image := Bundle{Entrypoint: []string{"tool"}, Cmd: []string{"--help"}}
	agent := Bundle{Entrypoint: []string{"tool"}, Cmd: []string{"--batch"}, Setup: kit.Setup{Agent: true, Interactive: []string{}}}
	for _, c := range []struct {
		plan       Bundle
		args, want string
		terminal   bool
	}{
		{shell, "", "bash", true}, {shell, "make test", "make test", false}, {shell, "-c true", "bash -c true", false},
		{image, "-v", "tool -v", false},
		{agent, "", "tool --batch", false}, {agent, "", "tool", true}, {agent, "-v", "tool --batch -v", false}, {agent, "login", "tool login", false},
	} {
		var stored Bundle
		must(0, json.Unmarshal(must(json.Marshal(c.plan)), &stored))
		if got := strings.Join(must(stored.Command(strings.Fields(c.args), c.terminal)).Args, " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestStoredPlanOfFormat1StillBoots(t *testing.T) {
	r := newUser(t)
	var p Bundle
	must(0, json.Unmarshal(must(os.ReadFile("testdata/plan-1.json")), &p))
	p.Image.Layers = must(r.pool.Prepare(t.Context(), agentbox.Image{})).Layers
	lease := r.boot(&p)
	r.prints(lease, "cat ~/file ~/started; echo $GREETING; ls ~/installed 2>/dev/null || true", "content\nvalue\nhello")
	if ports := must(lease.Ports(t.Context())); len(ports) != 1 {
		t.Errorf("got the ports %+v", ports)
	}
	p.Version++
	if p.Apply(&agentbox.Request{}) == nil {
		t.Error("a newer format was accepted")
	}
}

func TestAChangeOfMixinsKeepsTheLayersBelowThem(t *testing.T) {
	r := newUser(t)
	withFile := func(name string) string {
		return r.kit(name, mixin, name+".dockerfile", "FROM scratch\nCOPY file /"+name+"\n", "file", name)
	}
	// Its base is not what the same recipe builds today.
	older := r.bundle(Choice{Kits: []string{withFile("marker")}})
	base := older.Image.Layers[len(older.Image.Layers)-1:]
	for _, recorded := range []int{len(base), 0} {
		p := r.bundle(Choice{Kits: []string{withFile("first")}})
		p.Image.Layers, p.BaseLayers = slices.Concat(base, p.Image.Layers[p.BaseLayers:]), recorded
		s := must(p.Reselect(t.Context(), r.host, Choice{Kits: []string{withFile("second")}, Yes: true}, []string{"first"}))
		defer s.Close()
		next := must(s.Rebuild(t.Context(), r.pool, r.request))
		if got := next.Image.Layers; len(got) != 2 || got[0] != base[0] || got[1] == p.Image.Layers[1] {
			t.Errorf("with %d recorded: %v became %v", recorded, p.Image.Layers, got)
		}
	}
}
