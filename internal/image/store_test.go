package image

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
)

func open(t *testing.T, dir string) *Store {
	s := NewStore(dir, nil)
	t.Cleanup(s.Close)
	return s
}

// layerOf stores the entries, with themselves as the key.
func layerOf(t *testing.T, s *Store, entries ...string) Layer {
	t.Helper()
	l, err := s.Layer(t.Context(), Key(entries...), func(w io.Writer) error {
		_, err := w.Write(layertest.Tar(t, entries...))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func content(t *testing.T, l Layer) string {
	t.Helper()
	r, err := layer.Open(l.Path)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	return strings.Join(layertest.Entries(t, r), " ")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestConcurrentBuildersBuildOnce(t *testing.T) {
	const builders = 6
	var (
		dir           = t.TempDir()
		builds        atomic.Int32
		all, blocking sync.WaitGroup
	)
	blocking.Add(builders)
	for range builders {
		arrived := sync.OnceFunc(blocking.Done)
		s := NewStore(dir, func(string, int64, int64) { arrived() })
		defer s.Close()
		all.Go(func() {
			l, err := s.Layer(t.Context(), "key", func(w io.Writer) error {
				builds.Add(1)
				arrived()
				blocking.Wait()
				_, err := w.Write(layertest.Tar(t, "a=1"))
				return err
			})
			if err != nil || content(t, l) != "a=1" {
				t.Errorf("got %v, %v", l, err)
			}
		})
	}
	if all.Wait(); builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestAKilledBuildLeavesNothingInTheWay(t *testing.T) {
	const variable = "AGENTBOX_TEST_KILLED_BUILD"
	if dir := os.Getenv(variable); dir != "" {
		_, _ = NewStore(dir, nil).Layer(context.Background(), Key("a=1"), func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 1<<20))
			os.Exit(9) // which, like a kill, cleans nothing up
			return nil
		})
	}
	s := open(t, t.TempDir())
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+s.dir)
	if err := child.Run(); child.ProcessState.ExitCode() != 9 || len(s.list(scratchDir)) == 0 {
		t.Fatalf("the build was not cut short: %v", err)
	}
	if got := content(t, layerOf(t, s, "a=1")); got != "a=1" {
		t.Errorf("got %q", got)
	}
	if left := s.list(scratchDir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestAFailedBuildIsNotCachedAndALostLayerIsRebuilt(t *testing.T) {
	s, failure := open(t, t.TempDir()), errors.New("failed")
	if _, err := s.Layer(t.Context(), Key("a=1"), func(io.Writer) error { return failure }); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	os.Remove(layerOf(t, s, "a=1").Path)
	if got := content(t, layerOf(t, s, "a=1")); got != "a=1" {
		t.Errorf("got %q", got)
	}
}

func TestPruneSparesWhatIsHeldKeptOrRecent(t *testing.T) {
	dir := t.TempDir()
	running, finished := open(t, dir), open(t, dir)
	held, kept, idle := layerOf(t, running, "held="), layerOf(t, finished, "kept="), layerOf(t, finished, "idle=")
	if err := errors.Join(finished.Keep("box", []Layer{kept}), os.MkdirAll(idle.Path+".d/usr", 0o700)); err != nil {
		t.Fatal(err)
	}
	finished.Close()
	prune := func(unused time.Duration, gone Layer) {
		t.Helper()
		before := map[Layer]bool{held: exists(held.Path), kept: exists(kept.Path), idle: exists(idle.Path)}
		if _, err := open(t, dir).Prune(unused); err != nil {
			t.Fatal(err)
		}
		for l, was := range before {
			if exists(l.Path) != (was && l != gone) {
				t.Errorf("%s: there is %v, and was %v", l.Digest, exists(l.Path), was)
			}
		}
	}
	prune(time.Hour, Layer{})
	prune(0, idle)
	running.Close()
	prune(0, held)
	if err := errors.Join(finished.Forget("box"), finished.Forget("box")); err != nil {
		t.Fatal(err)
	}
	prune(0, kept)
	if left, _ := filepath.Glob(dir + "/*/*"); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestVersion1OfTheStoreIsStillRead(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	s := open(t, dir)
	if pruned, err := s.Prune(0); err != nil || pruned.Layers != 0 {
		t.Errorf("pruned a kept layer: %+v, %v", pruned, err)
	}
	l, err := s.Layer(t.Context(), "greeting", func(io.Writer) error { return errors.New("not found in the store") })
	if err != nil || content(t, l) != "hello=world" {
		t.Errorf("got %v, %v", l, err)
	}
}

func TestPackagesAreReadFromTheTopmostStatus(t *testing.T) {
	s := open(t, t.TempDir())
	status := func(version string) Layer {
		return layerOf(t, s, dpkgStatus+"=Package: git\nStatus: install ok installed\nVersion: "+version+"\n")
	}
	top := layerOf(t, s, "other=")
	for _, want := range []string{"2", "3", "3"} {
		if versions, err := s.Packages([]Layer{status("1"), status(want), top}); versions["git"] != want {
			t.Errorf("got %v, %v; want %s", versions, err, want)
		}
	}
}
