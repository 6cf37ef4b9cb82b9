package session

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestFileTimesAreFixedWithinBoundsAndNeverOnTheHost(t *testing.T) {
	t.Parallel()
	source, shared := folder(t, map[string]string{"a b.txt": "a", "levels/1": "1", "huge": ""}), folder(t, map[string]string{"mine": ""})
	must(t, os.Truncate(filepath.Join(source, "huge"), maxDatedBytes+1))
	s := &Session{}
	mounts := []agentbox.Mount{
		{Source: source, Target: appDir, Access: agentbox.CopyOnWrite},
		{Source: shared, Target: homeDir + "/shared", Access: agentbox.ReadWrite},
	}
	s.Runner = testenv.Acquire(t, nil, agentbox.Request{Mounts: mounts}).Runner()
	must(t, s.fixFileTimes(t.Context(), mounts))

	for name, want := range map[string]bool{
		".": true, "app": true, "app/a b.txt": true, "app/levels": true, "app/levels/1": true,
		"app/huge": false, "shared": false, "shared/mine": false,
	} {
		got, err := s.Runner.Output(t.Context(), "date", "--utc", "--reference", homeDir+"/"+name, "+%FT%TZ")
		must(t, err)
		if fixed := strings.TrimSpace(string(got)) == fileTime; fixed != want {
			t.Errorf("%s was changed at %s; want it fixed: %t", name, got, want)
		}
	}
}
