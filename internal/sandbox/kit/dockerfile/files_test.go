package dockerfile

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/fault"
)

func TestWhatIsIgnoredStaysOutHoweverTheListIsSaved(t *testing.T) {
	for _, saved := range []string{"x\rp*\r", "\ufeffp*\r\n", "\xff\xfep\x00*\x00\r\x00\n\x00"} {
		r := newRig(t)
		r.folder[".dockerignore"].Data = []byte(saved)
		if got := list(t, r.build("FROM scratch\nCOPY . /").Layers); got["private.txt"] != "" || got["a.txt"] == "" {
			t.Errorf("with %q the layer has %q", saved, got)
		}
	}
}

func TestAListToIgnoreThatCannotBeReadStopsTheBuild(t *testing.T) {
	for want, file := range map[string]*fstest.MapFile{
		".dockerignore line 2: not UTF-8":        {Data: []byte("a\ncl\xe9")},
		".dockerignore is larger than the limit": {Data: []byte(strings.Repeat("\n", maxIgnoreFile+1))},
		".dockerignore is not a regular file":    {Mode: fs.ModeNamedPipe},
		"does not exist":                         {Data: []byte("gone"), Mode: fs.ModeSymlink},
		"more than 1000 patterns":                {Data: []byte(strings.Repeat("a\n", maxIgnorePatterns+1))},
		"syntax error in pattern":                {Data: []byte("[")},
	} {
		r := newRig(t)
		r.folder[".dockerignore"] = file
		if _, err := r.try("FROM scratch\nCOPY . /"); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBelowAgreesWithTryingEveryPath(t *testing.T) {
	name := rapid.StringMatching(`/|(/[a0.-]{1,2}){1,3}`)
	rapid.Check(t, func(t *rapid.T) {
		dir, all := name.Draw(t, "dir"), slices.Sorted(slices.Values(rapid.SliceOfN(name, 50, 200).Draw(t, "all")))
		want := slices.DeleteFunc(slices.Clone(all), func(p string) bool { return p == "/" || dir != "/" && !strings.HasPrefix(p, dir+"/") })
		if got := below(all, dir); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
