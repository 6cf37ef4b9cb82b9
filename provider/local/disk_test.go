//go:build linux

package local_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

// Each case is a function of testdata/disk.sh, run on a small tmpfs that only it can see.
func TestOnASmallDisk(t *testing.T) {
	program := testenv.Program(t, "cmd/agentbox")
	testenv.Acquire(t, nil, agentbox.Request{}) // builds the image outside the namespaces
	for _, name := range []string{
		"a kept sandbox is stopped and can still be cleared up",
		"a writable folder is covered while the owner is suspended",
		"a writer that outruns the guard leaves room for records",
		"writes add up across idle spells",
		"fallocate is refused",
		"a checkpoint stays out of the reserve",
		"inodes are covered",
		"writers without a parent are found",
		"what others write stops no sandbox",
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), "sh", "-eux", "testdata/disk.sh", t.TempDir(), strings.ReplaceAll(name, " ", "_"))
			cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"), "AGENTBOX_PROVIDER=local", "LC_ALL=C")
			cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
			if os.Geteuid() != 0 {
				cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
				cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
				cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
			}
			out, err := cmd.CombinedOutput()
			if strings.Contains(string(out), "cannot show it under another owner") {
				testenv.Lacks(t, "root can share a tmpfs with a sandbox only from Linux 6.3")
			} else if err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func TestAKeptSandboxsDiskLimitLastsAcrossBoots(t *testing.T) {
	pool, ctx := testenv.Pool(t, agentbox.Config{}), t.Context()
	shared := []agentbox.Mount{{Source: t.TempDir(), Target: "/shared", Access: agentbox.ReadWrite}}
	boot := func(limit int64, script string) error {
		lease := testenv.Acquire(t, pool, agentbox.Request{Keep: "dev", Limits: agentbox.Limits{Disk: limit}, Mounts: shared})
		_, err := lease.Runner().Output(ctx, "sh", "-ec", script)
		if released := lease.Release(ctx); released != nil {
			t.Fatal(released)
		}
		return err
	}
	for _, step := range []struct {
		limit  int64
		script string
		want   error
	}{
		{32 << 20, "head -c 24M /dev/zero >first; head -c 40M /dev/zero >/shared/file; sleep 0.3", nil},
		{32 << 20, "! fallocate -l 16M second", nil},
		{32 << 20, "head -c 16M /dev/zero >second; sleep 60", agentbox.ErrDiskLimit},
		{4 << 20, "echo small >third; sleep 0.3; rm second", nil},
		{4 << 20, "head -c 4M /dev/zero >second; sleep 60", agentbox.ErrDiskLimit},
		{4 << 20, "rm first second; head -c 2M /dev/zero >first; sleep 0.3", nil},
		{4 << 20, "exec 3>unnamed; rm unnamed; head -c 8M /dev/zero >&3; sleep 60", agentbox.ErrDiskLimit},
	} {
		if err := boot(step.limit, step.script); !errors.Is(err, step.want) {
			t.Fatalf("%s: got %v, want %v", step.script, err, step.want)
		}
	}
}
