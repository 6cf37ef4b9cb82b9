package dockerfile

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/wire"
)

// An output is the layer that a COPY makes. It follows the links of the layers
// below, since a folder of its own called /bin would hide theirs, and repeats
// their folders, since the topmost one's mode is the one that shows.
type output struct {
	*tar.Writer
	lower    tree
	uid, gid int // of the folders that it has to make
	written  map[string]bool
	contents map[string][]*tar.Header // the regular files, by their source, for the caller to write
}

func newOutput(w io.Writer, lower tree) *output {
	return &output{Writer: tar.NewWriter(w), lower: lower, written: map[string]bool{}, contents: map[string][]*tar.Header{}}
}

func whiteoutError(name string) error {
	return fault.Inputf("%s: a layer cannot hold a name that starts with %s", name, whiteoutPrefix)
}

func (o *output) entry(source, name string, h *tar.Header) error {
	dir, base := path.Split(name)
	if h.Typeflag == tar.TypeDir {
		dir, base = name, ""
	}
	dir, err := o.lower.resolve(dir)
	switch {
	case err != nil:
		return fault.Input(err)
	case strings.HasPrefix(path.Base(name), whiteoutPrefix):
		return whiteoutError(name)
	case h.Typeflag == tar.TypeDir && dir != name && o.lower[dir] != nil:
		return o.folder(dir, nil) // a link has led there
	case h.Typeflag == tar.TypeDir:
		return o.folder(dir, h)
	}
	if err := o.folder(dir, nil); err != nil {
		return err
	}
	if h.Name = path.Join(dir, base)[1:]; h.Typeflag == tar.TypeReg {
		o.contents[source] = append(o.contents[source], h)
		return nil
	}
	return o.WriteHeader(h)
}

// folder writes a folder and those above it. It is like model, or if that is nil as it was.
func (o *output) folder(name string, model *tar.Header) error {
	if name == "/" || o.written[name] {
		return nil
	}
	if err := o.folder(path.Dir(name), nil); err != nil {
		return err
	}
	h := *cmp.Or(model, o.lower[name], &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, Uid: o.uid, Gid: o.gid, ModTime: time.Unix(0, 0)})
	switch {
	case o.lower[name] != nil && !o.lower.isDir(name):
		return fault.Inputf("%s is not a folder", name)
	case name == path.Dir(wire.AgentHome): // a mixin's layer must leave these two as its workload has them
		h.Uid, h.Gid = 0, 0
	case name == wire.AgentHome:
		h.Uid, h.Gid = wire.AgentID, wire.AgentID
	}
	h.Name, o.written[name] = name[1:]+"/", true
	return o.WriteHeader(&h)
}

// LookUpOwner reads USER[:GROUP]. Without a group, it is a named user's own, or else has the user's number.
func LookUpOwner(in []image.Layer, owner string) (uid, gid int, err error) {
	user, group, hasGroup := strings.Cut(owner, ":")
	if uid, gid, err = lookUp(in, "/etc/passwd", user); err != nil || !hasGroup {
		return uid, gid, err
	}
	gid, _, err = lookUp(in, "/etc/group", group)
	return uid, gid, err
}

// lookUp returns the id of a name, and the number in the next field, which for a user is the group's id.
func lookUp(in []image.Layer, database, name string) (id, next int, _ error) {
	if id, err := strconv.ParseUint(name, 10, 31); err == nil || name == "" || name == wire.Root {
		return int(id), int(id), nil
	}
	if name == wire.Agent {
		return wire.AgentID, wire.AgentID, nil
	}
	text, err := ReadFile(in, database)
	if err != nil {
		return 0, 0, err
	}
	for line := range strings.Lines(string(text)) {
		fields := append(strings.Split(strings.TrimSpace(line), ":"), "", "", "")
		if id, err := strconv.Atoi(fields[2]); err == nil && fields[0] == name {
			next, _ := strconv.Atoi(fields[3])
			return id, next, nil
		}
	}
	return 0, 0, fault.Inputf("the image's %s %w %.40q", database, errNoName, name)
}

var errNoName = errors.New("has no")

// LacksUser reports whether USER[:GROUP] names an account that an image does not have.
func LacksUser(in []image.Layer, spec string) (bool, error) {
	name, _, _ := strings.Cut(spec, ":")
	_, _, err := lookUp(in, "/etc/passwd", name)
	if errors.Is(err, errNoName) {
		return true, nil
	}
	return false, err
}
