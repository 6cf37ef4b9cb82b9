//go:build integration && linux

package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/provider/local"
)

// waitLimit is how long anything may take before it counts as hung or leaked.
const waitLimit = time.Minute

// roomy is the size of a disk that is not full.
const roomy = "size=64m,nr_inodes=10000"

// A world is one test's small disk, which holds agentbox's home, the current
// folder and the temporary one.
type world struct {
	*testing.T
	disk, home, work string
	rand             *rand.Rand
	full             bool

	spans map[string]time.Duration // how long each kind of work takes
	hits  map[string]int           // by fault
	last  string                   // the latest fault, for the report of a failure
}

func newWorld(t *testing.T) *world {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "the soak's namespaces and small disks need root")
	}
	w := &world{T: t, spans: map[string]time.Duration{}, hits: map[string]int{}}
	w.rand = rand.New(rand.NewPCG(seed, crc64.Checksum([]byte(t.Name()), crc64.MakeTable(crc64.ISO))))
	dir, err := os.MkdirTemp(".", "")
	w.check(err)
	w.disk, err = filepath.Abs(dir)
	w.check(err)
	w.check(unix.Mount("soak", w.disk, "tmpfs", 0, roomy))
	t.Cleanup(func() {
		w.check(unix.Unmount(w.disk, unix.MNT_DETACH))
		if t.Failed() {
			t.Logf("seed %d, hits %v, the last fault: %s", seed, w.hits, w.last)
		}
	})
	w.home, w.work = filepath.Join(w.disk, "home"), filepath.Join(w.disk, "work")
	w.borrowImages(os.Getenv("AGENTBOX_IMAGES"))
	for _, name := range []string{"work", "tmp"} {
		w.check(os.Mkdir(filepath.Join(w.disk, name), 0o755))
	}
	for name, value := range map[string]string{
		"AGENTBOX_HOME": w.home, "AGENTBOX_PROVIDER": "local", "TMPDIR": filepath.Join(w.disk, "tmp"),
		"AGENTBOX_IMAGES": "", "AGENTBOX_SERVER": "", "AGENTBOX_DATABASE": "", "AGENTBOX_MESH": "",
	} {
		t.Setenv(name, value)
	}
	return w
}

// provider stands in for testenv.Local, which builds the guest. Nothing can be built in here.
func (w *world) provider() agentbox.Provider {
	provider, err := local.New(local.Config{Home: w.home})
	w.check(err)
	return provider
}

// borrowImages makes a store of links to the layers that all tests share, so
// that what is written to the store, or pruned from it, is this test's alone.
func (w *world) borrowImages(shared string) {
	for _, folder := range []string{"layers", "records"} {
		ours := filepath.Join(w.home, "images", folder)
		w.check(os.MkdirAll(ours, 0o700))
		entries, err := os.ReadDir(filepath.Join(shared, folder))
		w.check(err)
		for _, entry := range entries {
			w.check(os.Symlink(filepath.Join(shared, folder, entry.Name()), filepath.Join(ours, entry.Name())))
		}
	}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// eventually waits for a check to pass.
func (w *world) eventually(check func() error) {
	w.Helper()
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Since(began) > waitLimit {
			w.Fatal(err)
		}
	}
}

// An outcome is how a command ended.
type outcome struct {
	stdout, stderr string
	status         int // -1 if it was killed
}

// acknowledged reports whether the command claimed to have done its work.
func (o outcome) acknowledged() bool { return o.status == 0 }

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |goroutine \d+ )`)

// try runs agentbox, which may fail but may neither hang nor crash.
func (w *world) try(stdin string, args ...string) outcome {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), 2*waitLimit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program("agentbox"), args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = w.work, strings.NewReader(stdin), &stdout, &stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(unix.SIGQUIT) }, waitLimit // which says where it hangs
	err := cmd.Run()
	o := outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	if cmd.ProcessState == nil || ctx.Err() != nil || crash.MatchString(o.stderr) || o.status > 0 && o.stdout+o.stderr == "" && o.status != 128+int(unix.SIGKILL) {
		w.Fatalf("agentbox %q hung, crashed or failed without a word: %v\n%s", args, err, o.stderr)
	}
	return o
}

// ok returns the output of a command that must succeed.
func (w *world) ok(args ...string) string {
	w.Helper()
	o := w.try("", args...)
	if !o.acknowledged() {
		w.Fatalf("agentbox %q: status %d\n%s%s", args, o.status, o.stdout, o.stderr)
	}
	return o.stdout
}

// query decodes the output of a command that must succeed without a warning.
func query[T any](w *world, args ...string) (answer T) {
	w.Helper()
	o := w.try("", append(args, "--json")...)
	if err := json.Unmarshal([]byte(o.stdout), &answer); err != nil || !o.acknowledged() || o.stderr != "" {
		w.Fatalf("agentbox %q: status %d, %v\n%s%s", args, o.status, err, o.stdout, o.stderr)
	}
	return answer
}

// word returns a text that has not been used before.
func (w *world) word() string { return fmt.Sprintf("w%016x", w.rand.Uint64()) }
