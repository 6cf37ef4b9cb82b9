package agentbox_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A lesser provider states fewer capabilities than the one inside it has.
type lesser struct {
	agentbox.Provider
	can agentbox.Capabilities
}

func (l lesser) Capabilities() agentbox.Capabilities { return l.can }

func TestWhatAProviderCannotDoIsRefusedBeforeAnythingIsBuilt(t *testing.T) {
	mock, dir := new(testenv.Mock), t.TempDir()
	mounting := func(access agentbox.Access) agentbox.Request {
		return agentbox.Request{Mounts: []agentbox.Mount{{Source: dir, Target: "/mnt", Access: access}}}
	}
	for _, c := range []struct {
		can     agentbox.Capabilities
		request agentbox.Request
		cause   error
		words   string
	}{
		{agentbox.Capabilities{}, agentbox.Request{Keep: "dev"}, agentbox.ErrUnenforceable, "keep"},
		{agentbox.Capabilities{}, agentbox.Request{Limits: agentbox.Limits{Processes: 9}}, agentbox.ErrUnenforceable, "processes"},
		{agentbox.Capabilities{}, agentbox.Request{Limits: agentbox.Limits{Disk: 1 << 30}}, agentbox.ErrUnenforceable, "disk"},
		{agentbox.Capabilities{}, agentbox.Request{Repository: dir}, errors.ErrUnsupported, "repository"},
		{agentbox.Capabilities{}, mounting(agentbox.ReadWrite), errors.ErrUnsupported, "this machine's folders"},
		{agentbox.Capabilities{WritableMounts: true}, mounting(""), errors.ErrUnsupported, "read-only"},
		{agentbox.Capabilities{ReadOnlyMounts: true}, mounting(agentbox.ReadWrite), errors.ErrUnsupported, "write to"},
	} {
		c.request.Image.Base = "not a reference" // preparing it would fail with another error
		_, err := testenv.Pool(t, agentbox.Config{Provider: lesser{mock, c.can}}).Acquire(t.Context(), c.request)
		if !errors.Is(err, c.cause) || !strings.Contains(err.Error(), "mock provider") || !strings.Contains(err.Error(), c.words) || len(agentbox.Hints(err)) == 0 {
			t.Errorf("%s: got %v, with hints %q", c.words, err, agentbox.Hints(err))
		}
	}
}

func TestACheckoutNeedsNoWritableMount(t *testing.T) {
	home := testenv.Home(t)
	source := repository(t, testenv.Pool(t, agentbox.Config{Home: home})) + "/main"
	provider := lesser{testenv.Local(t, home), agentbox.Capabilities{ReadOnlyMounts: true}}
	lease := testenv.Acquire(t, testenv.Pool(t, agentbox.Config{Home: home, Provider: provider}), agentbox.Request{Repository: source, Mode: agentbox.Fix})
	if got := testenv.Sh(t, lease.Runner(), "echo >new; git status --porcelain"); got != "?? new\n" {
		t.Errorf("git status gave %q", got)
	}
	files, _ := filepath.Glob(home + "/state/checkouts/*/tree/*")
	if len(files) == 0 || slices.ContainsFunc(files, func(name string) bool { return filepath.Base(name) == "new" }) {
		t.Errorf("the host's copy has %q, want the commit's files alone", files)
	}
}
