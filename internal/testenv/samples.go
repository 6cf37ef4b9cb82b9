package testenv

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

// Samples returns the path of a folder of other people's files, such as "kits".
// They are not in the repository, but in $AGENTBOX_SAMPLES or else in
// ../shared/samples beside it. Without them, the test ends as with [Lacks].
func Samples(t testing.TB, name string) string {
	t.Helper()
	all := cmp.Or(os.Getenv("AGENTBOX_SAMPLES"), filepath.Join(Root(), "..", "shared", "samples"))
	folder := filepath.Join(all, name)
	if _, err := os.Stat(folder); err != nil {
		Lacks(t, err.Error()+": set AGENTBOX_SAMPLES to the folder that has "+name)
	}
	return folder
}
