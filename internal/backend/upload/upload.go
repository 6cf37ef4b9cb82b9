// Package upload packs what a sandbox needs of the host, the guest and the
// contents of mounts, for providers whose sandboxes cannot simply be shown them.
package upload

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// Guest returns the path of the guest's program, which is one for Linux.
func Guest() (string, error) {
	program, err := home.Program("agentbox-guest")
	if err != nil {
		return "", err
	}
	file, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if magic, _ := io.ReadAll(io.LimitReader(file, 4)); string(magic) != "\x7fELF" {
		return "", fault.Hint(fmt.Errorf("%s is not a Linux program", program), "build it with `GOOS=linux CGO_ENABLED=0 go build ./cmd/agentbox-guest`")
	}
	return program, CheckStatic(program)
}

// FinishWithGuest adds the guest's program where a container has it, and closes w.
func FinishWithGuest(w *archive.Writer, program string) error {
	w.Amend = func(h *tar.Header, _ fs.FileInfo) { h.Mode = 0o755 }
	if err := Walk(program, guestconfig.ContainerProgram, w.Add); err != nil {
		return err
	}
	return w.Close()
}

// Pack writes an archive in which each mount's source is named by its index.
func Pack(w io.Writer, mounts []agentbox.Mount) error {
	out := archive.NewWriter(w)
	for i, m := range mounts {
		if err := WalkMount(m, "/"+strconv.Itoa(i), mounts, out.Add); err != nil {
			return err
		}
	}
	return out.Close()
}

// A Visitor is given a file as an entry of its parent, and the name that it has in the sandbox.
type Visitor = func(parent *os.Root, name, as string, info fs.FileInfo) error

// WalkMount is Walk of a mount's source. In the place of a file that another of the
// mounts covers, it visits the cover, so that what is hidden is never copied.
func WalkMount(m agentbox.Mount, target string, all []agentbox.Mount, visit Visitor) error {
	covers := map[string]string{}
	for _, other := range all {
		if rest, below := strings.CutPrefix(other.Target, m.Target+"/"); below {
			covers[path.Join(target[1:], rest)] = other.Source
		}
	}
	return Walk(m.Source, target, func(parent *os.Root, name, as string, info fs.FileInfo) error {
		if cover := covers[as]; cover != "" && info.Mode().IsRegular() {
			return Walk(cover, "/"+as, visit)
		}
		return visit(parent, name, as, info)
	})
}

// Walk visits a file, or a folder and all that it holds, with the name that each has when source is at target.
func Walk(source, target string, visit Visitor) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	dir, name := source, "."
	if !info.IsDir() {
		dir, name = filepath.Split(source)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := visit(root, name, target[1:], info); err != nil || !info.IsDir() {
		return err
	}
	return archive.Walk(root, func(parent *os.Root, name string, info fs.FileInfo) error {
		return visit(parent, info.Name(), path.Join(target[1:], name), info)
	})
}
