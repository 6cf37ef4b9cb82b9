//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
)

// memory counts every process of a kept sandbox: its supervisor, janitor, guest and workload.
func memory(b *bench) error {
	// Independent measurements.
	return errors.Join(
		b.idle("An idle shell sandbox", 15, nil),
		b.idle("An idle desktop without OpenGL", 60, func(r *agentbox.Runner) error {
			desktop, err := r.Desktop(b.ctx, agentbox.DesktopOptions{NoGL: true})
			if err == nil {
				_, err = desktop.Screenshot(b.ctx)
			}
			return err
		}))
}

func (b *bench) idle(figure string, limit float64, desktop func(*agentbox.Runner) error) (err error) {
	count := 20
	if b.quick {
		count = 2
	}
	defer func() { err = errors.Join(err, b.agentbox("rm", "--all")()) }()
	var supervisors []int
	for i := range count {
		name := "idle" + strconv.Itoa(i)
		if err := b.createIdle(name, desktop); err != nil {
			return err
		}
		supervisors = append(supervisors, supervisorOf(name))
	}
	var total float64
	for _, pid := range supervisors {
		total += treePSS(pid)
	}
	each := total / float64(count)
	b.report(fmt.Sprintf("%s, averaged over %d", figure, count), fmt.Sprintf("%.1f MiB PSS", each), fmt.Sprintf("at most %v MiB", limit), each <= limit)
	return nil
}

func (b *bench) createIdle(name string, desktop func(*agentbox.Runner) error) error {
	if desktop == nil {
		return inOrder(b.agentbox("create", "shell", "--name", name), b.agentbox("exec", name, "true"))
	}
	// The flag would start the desktop with OpenGL, so only its image is taken.
	if err := inOrder(b.agentbox("create", "shell", "--desktop", "--name", name), b.agentbox("stop", name)); err != nil {
		return err
	}
	record := filepath.Join(sandboxDir(name), "sandbox.json")
	text, err := os.ReadFile(record)
	if err != nil {
		return err
	}
	if err := os.WriteFile(record, bytes.Replace(text, []byte(`"desktop": true`), []byte(`"desktop": false`), 1), 0o600); err != nil {
		return err
	}
	if err := b.agentbox("start", name)(); err != nil {
		return err
	}
	client, err := supervisor.Dial(b.ctx, sandboxDir(name), supervisor.WhileUsed)
	if err != nil {
		return err
	}
	defer client.Close()
	return desktop(client.Runner())
}

// treePSS returns the proportional memory of a process and its descendants, in MiB.
func treePSS(root int) float64 {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			parent := procField(pid, "status", "PPid:")
			children[parent] = append(children[parent], pid)
		}
	}
	var kib int
	for queue := []int{root}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		kib += procField(queue[0], "smaps_rollup", "Pss:")
	}
	return float64(kib) / 1024
}

// procField returns the number after label in a file about a process.
func procField(pid int, file, label string) (n int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut(string(text), "\n"+label)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

func sandboxDir(name string) string {
	dirs, _ := home.Find()
	return filepath.Join(dirs.State, "sandboxes", name)
}

func supervisorOf(name string) int {
	text, _ := os.ReadFile(filepath.Join(sandboxDir(name), "supervisor.pid"))
	pid, _ := strconv.Atoi(string(text))
	return pid
}
