package session

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/testenv"
)

// withKit returns a sandbox with one mixin, whose capabilities are a list in YAML's flow style.
func withKit(t *testing.T, capabilities string) Sandbox {
	t.Helper()
	dir := folder(t, map[string]string{"kit.yaml": "schemaVersion: \"3\"\nkind: mixin\ncapabilities: [" + capabilities + "]\n"})
	root := testenv.Home(t)
	dirs, err := home.At(root)
	must(t, err)
	box := Sandbox{Host: sandbox.Host{Dirs: dirs, Notify: func(text string) { t.Log(text) }}, Pool: testenv.Pool(t, agentbox.Config{Home: root})}
	box.Kits, err = sandbox.LoadKits(t.Context(), box.Host, sandbox.Spec{Kits: workload.Choice{Kits: []string{dir}, Yes: true}})
	must(t, err)
	t.Cleanup(box.Kits.Close)
	return box
}

func capability(name, config string) string {
	return fmt.Sprintf("{type: com.docker.sandbox/%s@1, config: %s},", name, config)
}

func TestKitsChooseTheClock(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		capability string
		want       trace.TimeMode
		seedWorks  bool
	}{
		{capability("network-policy", "{install: {allow: [a.test]}, runtime: {deny: [b.test]}}"), trace.VirtualTime, true},
		{capability("network-policy", "{runtime: {allow: [a.test]}}"), trace.RealTime, false},
		{capability("port", "{container: 8000}"), trace.RealTime, false},
		{capability("lifecycle", "{startup: [{command: serve, background: true}]}"), trace.RealTime, true},
	} {
		s := &Session{options: Options{Sandbox: withKit(t, c.capability), App: &App{}}}
		if got, err := s.chooseConditions(); err != nil || got.Time != c.want || !got.Virtual() && !strings.HasPrefix(got.Reason, "the kit ") {
			t.Errorf("%s gives %+v, %v", c.capability, got, err)
		}
		s.options.App.Seed = "7"
		if got, err := s.chooseConditions(); got.Virtual() != c.seedWorks || !c.seedWorks && fault.Status(err) != fault.StatusInput {
			t.Errorf("%s with a seed gives %+v, %v", c.capability, got, err)
		}
	}
}

func TestInVirtualTimeAKitHasItsNetworkOnlyToInstall(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fetched") }))
	defer server.Close()
	address, err := url.Parse(server.URL)
	must(t, err)
	host := "files.test:" + address.Port()
	box := withKit(t, capability("network-policy", `{install: {allow: ["`+host+`"]}}`)+
		capability("lifecycle", `{install: [{command: "curl -fsS http://`+host+` >/fetched"}]}`))
	box.Request.Network.Hosts = []string{"files.test=127.0.0.1"}
	s := startIn(t, box, map[string]string{ManifestFile: plainMover})

	if got, err := s.Runner.Output(t.Context(), "cat", "/fetched"); string(got) != "fetched" || !s.Desktop.Virtual() {
		t.Errorf("the hook got %q, %v, under %+v", got, err, s.Trace.Run.Conditions)
	}
	if got, err := s.Runner.Output(t.Context(), "curl", "-fsS", "http://"+host); err == nil {
		t.Errorf("the sandbox still gets %q", got)
	}
}

func TestAFailedHookIsWhyTheRunFails(t *testing.T) {
	t.Parallel()
	box := withKit(t, capability("lifecycle", `{install: [{command: "echo out of luck; exit 1"}]}`))
	if _, err := Start(t.Context(), Options{Sandbox: box, Root: t.TempDir()}); err == nil || !strings.Contains(err.Error(), "out of luck") {
		t.Errorf("the error is %v", err)
	}
}

func TestKitsAreBuiltOnTheRecordedRelease(t *testing.T) {
	t.Parallel()
	o := Options{Sandbox: withKit(t, ""), Root: t.TempDir(), Conditions: &trace.Conditions{Release: "No Release"}}
	s, err := Start(t.Context(), o)
	if err == nil {
		must(t, s.Close(trace.Failed, ""))
	}
	if err == nil || !strings.Contains(err.Error(), `"No Release" is not the name of a Debian release`) {
		t.Errorf("the error is %v", err)
	}
}
