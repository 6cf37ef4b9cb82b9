//go:build integration && linux

package soak

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A kept is what has been acknowledged of the sandbox "kept".
type kept struct {
	*world
	exists       bool
	notes, rules []string
}

// status returns what `ls` says of it, or nothing.
func (k *kept) status() string {
	k.Helper()
	for _, listed := range query[[]struct{ Status, Error string }](k.world, "ls") {
		return strings.TrimSpace(listed.Status + " " + listed.Error)
	}
	return ""
}

func (k *kept) create(f fault) {
	if k.exists = k.command("create", f, "", "create", "shell", "--name", "kept").acknowledged(); !k.exists {
		k.freeDisk()
		k.remove(fault{}) // whatever there is of it
	}
}

func (k *kept) remove(f fault) {
	o := k.command("rm", f, "", "rm", "kept")
	if k.freeDisk(); !o.acknowledged() {
		k.ok("rm", "kept")
	}
	if k.exists, k.notes, k.rules = false, nil, nil; k.status() != "" {
		k.Fatalf("after rm it is %s", k.status())
	}
}

func (k *kept) write(kind string, f fault) {
	note := k.word()
	if k.command(kind, f, "", "exec", "kept", "sh", "-c", `sleep 1000 & echo $0 > ~/$0`, note).acknowledged() {
		k.notes = append(k.notes, note)
	}
}

func (k *kept) deny(f fault) {
	host := k.word() + ".test"
	if k.command("policy deny", f, "", "policy", "deny", "--sandbox", "kept", host).acknowledged() {
		k.rules = append(k.rules, host)
	}
}

func (k *kept) stop(f fault) {
	if k.command("stop", f, "", "stop", "kept").acknowledged() && k.status() != "stopped" {
		k.Fatalf("after stop it is %s", k.status())
	}
}

// verify boots the sandbox if need be, straight after the fault, and reads it all back.
func (k *kept) verify() {
	if k.freeDisk(); !k.exists {
		return
	}
	read := k.ok(append([]string{"exec", "-w", "/home/agent", "kept", "cat", "/dev/null"}, k.notes...)...)
	if !slices.Equal(strings.Fields(read), k.notes) {
		k.Fatalf("wrote %q, and read %q", k.notes, read)
	}
	rules := k.world.rules("--sandbox", "kept")
	for _, rule := range k.rules {
		if !slices.Contains(rules, rule) {
			k.Fatalf("the rule %s is not among %q", rule, rules)
		}
	}
}

func (k *kept) round(f fault) {
	switch n := k.rand.IntN(7); {
	case !k.exists:
		k.create(f)
	case n == 0:
		k.remove(f)
	case n == 1:
		k.deny(f)
	case n == 2:
		k.stop(f)
	case n == 3:
		k.write("exec", f)
	default:
		k.ok("stop", "kept")
		k.write("exec with a boot", f)
	}
	k.verify()
}

func TestAKeptSandboxKeepsWhatWasAcknowledged(t *testing.T) {
	k := &kept{world: newWorld(t)}
	k.soak(size(10, 50), []fault{killCLI, killSupervisor, killGuest, k.fillDisk(), k.useUpInodes()}, k.round, func() { k.remove(fault{}) })
}

func TestALateJanitorSparesTheNextBoot(t *testing.T) {
	w := newWorld(t)
	running := takeCensus(processes, cgroups)
	w.ok("create", "shell", "--name", "kept")
	all := listProcesses()
	janitor := all[slices.IndexFunc(all, func(p process) bool { return slices.Contains(p.args, "agentbox-janitor") })].pid
	w.check(unix.Kill(janitor, unix.SIGSTOP))
	if !killSupervisor.strike() {
		t.Fatal("there is no supervisor")
	}
	w.ok("exec", "kept", "touch", "/dev/shm/this-boot")
	w.check(unix.Kill(janitor, unix.SIGCONT))
	w.eventually(func() error {
		if unix.Kill(janitor, 0) == nil {
			return errors.New("the janitor is still there")
		}
		return nil
	})
	w.ok("exec", "kept", "ls", "/dev/shm/this-boot")
	w.ok("rm", "kept")
	w.eventually(running.leaks)
}

func TestASandboxBootsWhoseSupervisorCanHaveNoLog(t *testing.T) {
	w := newWorld(t)
	running := takeCensus(processes, cgroups)
	w.check(os.MkdirAll(filepath.Join(w.home, "state", "sandboxes", "kept", "supervisor.log"), 0o700))
	w.ok("create", "shell", "--name", "kept")
	w.ok("exec", "kept", "true")
	w.ok("rm", "kept")
	w.eventually(running.leaks)
}

// That is how a user makes room.
func TestAKeptSandboxStopsAndGoesOnAFullDisk(t *testing.T) {
	w := newWorld(t)
	running := takeCensus(processes, cgroups)
	for _, commands := range [][]string{{"stop", "rm"}, {"rm"}} {
		w.ok("create", "shell", "--name", "kept")
		hoard := filepath.Join(w.disk, "hoard")
		if out, _ := exec.Command("sh", "-c", `LC_ALL=C cat /dev/zero >"$0"`, hoard).CombinedOutput(); !strings.Contains(string(out), "No space left") {
			t.Fatalf("the disk did not fill: %s", out)
		}
		for _, command := range commands {
			w.ok(command, "kept")
			w.eventually(running.leaks)
		}
		w.check(os.Remove(hoard))
	}
}
