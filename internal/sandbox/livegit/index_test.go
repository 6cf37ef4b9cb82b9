package livegit

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestAnIndexIsReadAndWrittenAsGitDoes(t *testing.T) {
	for seed, form := range []string{"--index-version 2", "--index-version 4", "--split-index", "--index-version 4 --split-index"} {
		r := newRepository(t, "git config splitIndex.maxPercentChange 100")
		random, blob := rand.New(rand.NewPCG(uint64(seed), 0)), strings.Fields(r.user("git rev-parse HEAD:a HEAD:sub/b"))
		records := func(n int) string {
			var lines strings.Builder
			for range n {
				i := random.IntN(300)
				name := fmt.Sprintf("d%d/%s%d", i%7, strings.Repeat("long", i%5*(i%11)*(i%2*29+1)), i)
				fmt.Fprintf(&lines, "%s %s %d\t%s\n", []string{"100644", "100755", "0"}[random.IntN(3)], blob[random.IntN(2)], i%2*(1+random.IntN(3)), name)
			}
			file := filepath.Join(r.root, "records")
			r.must(os.WriteFile(file, []byte(lines.String()), 0o644))
			return "git update-index --index-info <" + file
		}
		r.user(records(400) + "; git update-index " + form)
		r.user(records(60) + "; git update-index --skip-worktree a; touch new; git add -N new")
		const list = "git ls-files --stage -t --debug | sed 's/flags:.*//'; git diff --cached --name-only -- new"
		want := r.user(list)

		f, err := openFolder(filepath.Join(r.top, ".git"))
		r.must(err)
		x, err := f.readIndex("index", 20)
		r.must(err)
		r.must(f.writeIndex(x, 20))
		f.Close()
		r.equal(r.user("rm -f .git/sharedindex.*; git fsck --no-dangling; "+list), want)
	}
}

func FuzzAnIndexReadsBack(f *testing.F) {
	base, err := os.ReadFile("testdata/v1/index")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(base), string(base))
	f.Fuzz(func(t *testing.T, data, shared string) {
		x, err := decodeIndex(data, 20, func(string) (string, error) { return shared, nil })
		if err != nil {
			return
		}
		again, err := decodeIndex(string(x.encode(20)), 20, nil)
		if err != nil || len(x.entries) > 0 && !reflect.DeepEqual(x, again) {
			t.Errorf("%+v was read back as %+v, %v", x, again, err)
		}
		x.set(x.changedSince(&index{}))
	})
}

func TestTheStoredStateOfVersion1Opens(t *testing.T) {
	r, err := Load("testdata/v1")
	if err != nil {
		t.Fatal(err)
	}
	s, _ := (&store{dir: r.dir}).load()
	if len(r.Mounts()) != 2 || r.Watched()[0] != "/src/app/.git" || s.Refs.Resolve("HEAD") != s.Commit || s.Commit == "" ||
		!s.Held["refs/heads/main"].Kept || !s.view().hidden["caf\xe9"] {
		t.Errorf("the state is %+v", s)
	}
}
