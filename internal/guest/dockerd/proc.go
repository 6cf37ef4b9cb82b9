//go:build linux

package dockerd

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func openProc(proc *os.File, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(int(proc.Fd()), name, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /proc/%s: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

func namespaceOf(proc *os.File, pid int, kind string) (*os.File, error) {
	return openProc(proc, strconv.Itoa(pid)+"/ns/"+kind, unix.O_RDONLY)
}

func readProc(proc *os.File, name string) (string, error) {
	f, err := openProc(proc, name, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(f)
	return string(content), err
}

func writeProc(proc *os.File, name, content string) error {
	f, err := openProc(proc, name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(content)
	return err
}

// sameIDs returns the map of a user namespace that has the ids of its parent, given the parent's map.
func sameIDs(parent string) string {
	var child strings.Builder
	for line := range strings.Lines(parent) {
		if fields := strings.Fields(line); len(fields) == 3 {
			fmt.Fprintln(&child, fields[0], fields[0], fields[2])
		}
	}
	return child.String()
}

// A status has the lines of a thread's status file.
type status string

func (s status) number(name string, base int) (uint64, error) {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":\t")
	line, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseUint(line, base, 64)
}

func (s status) has(capability int) bool {
	effective, _ := s.number("CapEff", 16)
	return effective&(1<<capability) != 0
}
