//go:build linux

// Package cgroup limits the CPU, memory and processes of a local sandbox's
// workload, with cgroup v1 or v2, as root or through systemd's delegation.
//
// It runs on the host and only prepares the place: the guest puts each command
// there through the open files it is given, and itself stays outside, so a
// workload that hits a limit cannot take the guest down with it.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Limits bounds a workload. A zero field sets no limit.
type Limits struct {
	CPUs      float64
	Memory    int64 // bytes, swap included
	Processes int   // threads count too
}

// Missing holds, for each limit that was asked for and is not enforced, the
// reason, with the remedy as a [fault.Hint].
type Missing struct {
	CPUs, Memory, Processes error
}

// Files are what the guest needs to start processes under the limits and to
// tell when one was hit. Any of them may be absent.
type Files struct {
	// Join holds each v1 controller's tasks file. A child joins by writing "0"
	// to all of them while it has a single thread.
	Join []*os.File
	// Dir is the v2 cgroup, for clone3's CLONE_INTO_CGROUP. The caller must
	// still be in the host's cgroup namespace.
	Dir *os.File
	// MemoryEvents has a line "oom_kill N" and ProcessEvents a line "max N".
	// Read them at offset 0.
	MemoryEvents, ProcessEvents *os.File
}

// A Group is the set of cgroups made for one sandbox.
type Group struct {
	Missing Missing

	files Files
	made  []string

	note  func(paths []string) error
	noted bool
	err   error // note's
}

// Create makes the cgroups of the sandbox called name, whose guest has just
// been started as the host's uid and has no children yet. It applies every
// limit it can and lists the others in Missing, so an error means only a bad
// name, that ctx ended or that note failed.
//
// Note is called once, before anything is made, with the folders to remove when
// the guest has ended, deepest first. So a caller that is killed leaves none
// that is not on record. Some of them may never be made.
func Create(ctx context.Context, name string, guestPID, uid int, limits Limits, note func(paths []string) error) (*Group, error) {
	if name == "" || len(name) > 128 || strings.ContainsFunc(name, notInName) {
		return nil, fmt.Errorf("create cgroup: bad name %q", name)
	}
	name = "agentbox-" + name

	g := &Group{note: note}
	wanted := g.wanted(limits)
	switch host, err := readLayout(); {
	case len(wanted) == 0:
	case err != nil:
		refuse(wanted, err)
	case len(host.v1) > 0:
		g.createV1(host, name, wanted)
	default:
		refuse(wanted, g.createV2(ctx, host, name, guestPID, uid, wanted))
	}
	err := g.announce()
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		g.Close()
		return nil, fmt.Errorf("create cgroup: %w", err)
	}
	return g, nil
}

// announce calls note, unless that has been done.
func (g *Group) announce(paths ...string) error {
	if !g.noted {
		g.noted, g.err = true, g.note(paths)
	}
	return g.err
}

func notInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.", r)
}

// Files returns the files to pass to the guest. They stay the Group's.
func (g *Group) Files() Files { return g.files }

// Close closes the host's copies of Files. The limits stay in force.
func (g *Group) Close() {
	for _, f := range append(g.files.Join, g.files.Dir, g.files.MemoryEvents, g.files.ProcessEvents) {
		if f != nil {
			f.Close()
		}
	}
	g.files = Files{}
}

// mkdir makes a cgroup, replacing an empty one that a crash left behind so
// that its old limits and counters go with it.
func (g *Group) mkdir(dir string) error {
	if slices.Contains(g.made, dir) {
		return nil // v1 controllers may share a hierarchy
	}
	err := unix.Mkdir(dir, 0o755)
	if errors.Is(err, unix.EEXIST) {
		_ = unix.Rmdir(dir + "/" + workloadLeaf)
		_ = unix.Rmdir(dir + "/" + guestLeaf)
		if err = unix.Rmdir(dir); err == nil {
			err = unix.Mkdir(dir, 0o755)
		}
	}
	if err != nil {
		return fmt.Errorf("make cgroup %s: %w", dir, err)
	}
	g.made = append(g.made, dir)
	return nil
}
