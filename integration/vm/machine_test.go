//go:build integration && linux

package vm

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs a script on the host, in dir.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "script"}, args...)...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// flatten unpacks an image into a new folder.
func flatten(t *testing.T, image agentbox.Image) string {
	var paths []string
	for _, l := range image.Layers {
		paths = append(paths, l.Path)
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(layer.Merge(w, paths, nil)) }()
	dir := t.TempDir()
	must(t, layer.Unpack(r, dir, layer.Options{}))
	return dir
}

// install furnishes the machine's root. Both users get the host's base image,
// already unpacked, since that would take minutes under emulation. All in it is root's.
const install = `
	root=$1 layer=$2; shift 2
	unpacked=($(compgen -G "$layer*.d"))
	mkdir -p "$root"/{opt/agentbox,home/user}
	cp "$@" testdata/{guest,power}.sh "$root/opt/agentbox"
	cp testdata/proofs.service "$root/etc/systemd/system"
	cd "$root"
	echo user:x:2000:2000::/home/user:/bin/bash >>etc/passwd
	echo user:x:2000: >>etc/group
	echo 'user:*:20000:0:99999:7:::' >>etc/shadow
	echo 0123456789abcdef0123456789abcdef >etc/machine-id
	for home in root home/user; do
		images=$home/.local/share/agentbox/images
		mkdir -p $images/layers
		cp -a "$AGENTBOX_IMAGES/records" $images
		cp -a "$unpacked" "$images/layers/${layer##*/}.d"
		chown -hR --reference="$unpacked" "$images/layers/${layer##*/}.d"
		touch "$images/layers/${layer##*/}"{,.no-owners}
	done
	chown -hR 2000:2000 home/user`

// A board is what QEMU emulates for an architecture.
type board struct {
	arch, console string
	qemu          []string
}

var (
	amd64 = board{"amd64", "ttyS0", []string{"qemu-system-x86_64", "-serial", "file:console.log", "-serial", "stdio"}}
	// This processor has no pointer authentication, which is slow to emulate.
	arm64 = board{"arm64", "ttyAMA0", []string{"qemu-system-aarch64", "-machine", "virt", "-cpu", "neoverse-n1", "-serial", "file:console.log"}}
)

func (b board) need(t *testing.T) {
	if os.Geteuid() != 0 || runtime.GOARCH != "amd64" {
		testenv.Lacks(t, "building the machine's disk takes root on amd64")
	}
	for _, program := range []string{b.qemu[0], "mke2fs", "depmod", "dpkg-deb"} {
		testenv.Need(t, program)
	}
}

// furnish returns a folder with the root of an amd64 machine.
func furnish(t *testing.T) string {
	amd64.need(t)
	pool := testenv.Pool(t, agentbox.Config{})
	base, err := pool.Prepare(t.Context(), agentbox.Image{})
	must(t, err)
	must(t, testenv.Acquire(t, pool, agentbox.Request{}).Release(t.Context())) // which unpacks it
	system, err := pool.Prepare(t.Context(), agentbox.Image{Packages: []string{"dbus", "kmod", "libpam-systemd"}})
	must(t, err)

	root := flatten(t, system)
	shell(t, "", install, root, base.Layers[0].Path, testenv.Program(t, "cmd/agentbox"), testenv.Program(t, "cmd/agentbox-guest"))
	return root
}

// forEmulation turns off what is slow to emulate and bears on no proof.
const forEmulation = "mitigations=off norandmaps transparent_hugepage=never init_on_alloc=0 cryptomgr.notests tsc=reliable selinux=0 audit=0"

// countInstructions makes them a machine's clock, so that a busy host trips none of agentbox's timeouts.
var countInstructions = []string{"-icount", "shift=0"}

// A machine is a folder with disks, each NAME.img, of which the first is its root.
type machine struct {
	board
	dir, vmlinuz string
	disks        []string
}

func newMachine(t *testing.T, b board, root string) *machine {
	kernel := openArchive(t, b.arch, "").kernel(t)
	m := &machine{b, t.TempDir(), kernel + "/vmlinuz", []string{"root"}}
	shell(t, m.dir, `
		cp -r "$2/modules" "$1/usr/lib"
		mke2fs -q -t ext4 -O ^has_journal,^metadata_csum -E lazy_itable_init=1 -d "$1" root.img 3G`, root, kernel)
	t.Cleanup(func() {
		if console, _ := os.ReadFile(filepath.Join(m.dir, "console.log")); t.Failed() {
			t.Logf("the end of the console:\n%s", console[max(0, len(console)-4000):])
		}
	})
	return m
}

// addDisk attaches the file that script makes as $1.
func (m *machine) addDisk(t *testing.T, name, script string) {
	shell(t, m.dir, script, name+".img", name)
	m.disks = append(m.disks, name)
}

// command returns the QEMU that boots the machine, with its root as it was made.
// On amd64, the second serial port is its stdout.
func (m *machine) command(t *testing.T, init string, processors ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Minute)
	t.Cleanup(cancel)
	qemu := exec.CommandContext(ctx, m.qemu[0], m.qemu[1:]...)
	qemu.Args = append(qemu.Args, "-accel", "tcg", "-m", "1536",
		"-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-device", "nvme,serial=disks", "-kernel", m.vmlinuz,
		"-append", "root=/dev/nvme0n1 rootwait rootflags=noinit_itable rw console="+m.console+" quiet panic=-1 "+forEmulation+" init="+init)
	qemu.Args = append(qemu.Args, processors...)
	for i, name := range m.disks {
		drive := fmt.Sprintf("file=%s.img,format=raw,if=none,id=%[1]s,cache=unsafe", name)
		if i == 0 {
			drive += ",snapshot=on"
		}
		qemu.Args = append(qemu.Args, "-drive", drive, "-device", "nvme-ns,drive="+name)
	}
	qemu.Dir, qemu.SysProcAttr = m.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return qemu
}

// boot runs the machine until it powers off, and returns a folder with the
// files of the tar archive that it wrote to its second disk.
func (m *machine) boot(t *testing.T, init string, processors ...string) string {
	m.addDisk(t, "results", `truncate -s 16M "$1"`)
	if out, err := m.command(t, init, processors...).CombinedOutput(); err != nil {
		t.Fatalf("qemu: %v\n%s", err, out)
	}
	results := t.TempDir()
	shell(t, m.dir, `tar -xf results.img -C "$1"`, results)
	return results
}
