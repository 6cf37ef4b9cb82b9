package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
)

func TestAFileIsHiddenWhereverItIsMounted(t *testing.T) {
	top, dirs := t.TempDir(), home.Dirs{State: t.TempDir()}
	app, blank := filepath.Join(top, "a/app"), filepath.Join(dirs.State, "blank")
	if err := os.MkdirAll(app, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(app+"/args", []byte("token=1"), 0o600); err != nil {
		t.Fatal(err)
	}
	given := []agentbox.Mount{
		{Source: top, Target: "/live", Access: agentbox.ReadWrite},
		{Source: app, Target: "/copy", Access: agentbox.CopyOnWrite},
	}
	mounts, err := Hide(slices.Clone(given), []string{app + "/args", app + "/args", app + "/missing"}, dirs)
	want := append(given,
		agentbox.Mount{Source: app, Target: "/live/a/app", Access: agentbox.ReadWrite},
		agentbox.Mount{Source: top + "/a", Target: "/live/a", Access: agentbox.ReadWrite},
		agentbox.Mount{Source: blank, Target: "/live/a/app/args", Access: agentbox.ReadOnly},
		agentbox.Mount{Source: blank, Target: "/copy/args", Access: agentbox.ReadOnly},
	)
	if err != nil || !slices.Equal(mounts, want) {
		t.Errorf("got %v, %v\nwant %v", mounts, err, want)
	}
}
