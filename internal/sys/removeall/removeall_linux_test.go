package removeall

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestTreeTakesDeepAndLockedFoldersButFollowsNoLink(t *testing.T) {
	dir, outside := t.TempDir()+"/tree", t.TempDir()
	deep := dir + strings.Repeat("/d", 3*maxDepth)
	if err := errors.Join(
		os.MkdirAll(deep, 0o755), os.WriteFile(deep+"/f", nil, 0), os.MkdirAll(dir+"/deep1/taken", 0o755),
		os.WriteFile(outside+"/keep", nil, 0o600), os.Symlink(outside, dir+"/link"), os.Chmod(deep, 0), os.Chmod(dir+"/d", 0),
		Tree(dir), Tree(dir),
	); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is still there: %v", err)
	}
	if _, err := os.Stat(outside + "/keep"); err != nil {
		t.Error(err)
	}
}

func TestTreeEntersNoMount(t *testing.T) {
	dir := os.Getenv("MOUNT_TEST_DIR")
	if dir == "" {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "MOUNT_TEST_DIR="+t.TempDir())
		again.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	if err := errors.Join(
		os.MkdirAll(dir+"/tree/point", 0o755), os.Mkdir(dir+"/work", 0o755), os.WriteFile(dir+"/work/keep", nil, 0o600),
		syscall.Mount(dir+"/work", dir+"/tree/point", "", syscall.MS_BIND, ""),
	); err != nil {
		t.Fatal(err)
	}
	if err := Tree(dir + "/tree"); err == nil || !strings.Contains(err.Error(), "mount point") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(dir + "/work/keep"); err != nil {
		t.Error(err)
	}
}
