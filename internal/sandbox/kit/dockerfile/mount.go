package dockerfile

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const (
	maxMounts = 32
	// maxCacheLayers is how many steps' changes a cache holds before they are merged.
	maxCacheLayers = 4
)

// A mount is one --mount of a RUN. It is made of layers over the image, so it works on
// every provider, and what the step changes in it is then taken out of the step's layer.
type mount struct {
	kind     string // bind, cache or tmpfs
	target   string // absolute; runMounted resolves its links
	id       string
	readOnly bool
	folder   tar.Header // the owner and mode of an empty one
	content  *copying   // what it starts with, if anything

	// For a cache, runMounted sets these: its key in the store, and its earlier steps' changes.
	remembered string
	history    []image.Layer
}

func (m *mount) key() string {
	key := fmt.Sprintf("%s %q %d:%d %o", m.kind, m.target, m.folder.Uid, m.folder.Gid, m.folder.Mode)
	if m.content != nil {
		key += m.content.content
	}
	return key
}

// readMounts returns the mounts of a RUN, each after those that it may lie in.
func (s *stage) readMounts(ctx context.Context, i instruction) (mounts []*mount, _ error) {
	if len(i.flags["mount"]) > maxMounts {
		return nil, i.invalid("there are more than %d mounts", maxMounts)
	}
	for _, text := range i.flags["mount"] {
		options, err := s.mountOptions(i, text)
		if err != nil {
			return nil, err
		}
		if kind := options["type"]; kind == "secret" || kind == "ssh" {
			if options["required"] == "true" {
				name := cmp.Or(options["id"], options["source"], options["target"], "default")
				return nil, fault.Hint(i.invalid("--mount: the %s %.80q is required, and a build gets no secret and no SSH agent", kind, name),
					"build the image with Docker, push it to a registry and name it by its reference")
			}
			continue
		}
		m, err := s.readMount(ctx, i, options)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, m)
	}
	slices.SortStableFunc(mounts, func(a, b *mount) int { return cmp.Compare(a.target, b.target) })
	return mounts, nil
}

var mountAliases = map[string]string{"src": "source", "dst": "target", "destination": "target", "readonly": "ro", "readwrite": "rw"}

// mountOptions reads the text of one --mount. Its switches come back as "true" or "false".
func (s *stage) mountOptions(i instruction, text string) (map[string]string, error) {
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return nil, i.invalid("--mount takes a list such as type=cache,target=/root/.cache")
	}
	options := map[string]string{"type": "bind"}
	for _, field := range fields {
		name, value, given := strings.Cut(field, "=")
		name = strings.ToLower(name)
		if value, err = s.word(i, value); err != nil {
			return nil, err
		}
		switch name = cmp.Or(mountAliases[name], name); name {
		case "ro", "rw", "required":
			on, err := strconv.ParseBool(value)
			if given && err != nil {
				return nil, i.invalid("--mount: %s is true or false", name)
			}
			value = strconv.FormatBool(on || !given)
		case "type":
			if value = strings.ToLower(value); !slices.Contains([]string{"bind", "cache", "tmpfs", "secret", "ssh"}, value) {
				return nil, i.invalid("--mount: the type %.40q is not bind, cache, tmpfs, secret or ssh", value)
			}
		case "from", "source", "target", "id", "sharing", "mode", "uid", "gid", "size", "env":
		default:
			return nil, i.invalid("--mount: there is no option %.40q", name)
		}
		options[name] = value
	}
	return options, nil
}

func (s *stage) readMount(ctx context.Context, i instruction, options map[string]string) (*mount, error) {
	m := &mount{kind: options["type"], target: s.abs(options["target"]), readOnly: options["ro"] == "true" || options["rw"] == "false"}
	if m.target == "/" {
		return nil, i.invalid("--mount needs a target other than /")
	}
	m.id = cmp.Or(options["id"], m.target)
	mode, err1 := strconv.ParseUint(cmp.Or(options["mode"], "755"), 8, 12)
	uid, err2 := strconv.ParseUint(cmp.Or(options["uid"], "0"), 10, 31)
	gid, err3 := strconv.ParseUint(cmp.Or(options["gid"], "0"), 10, 31)
	if cmp.Or(err1, err2, err3) != nil {
		return nil, i.invalid("--mount: uid and gid are numbers, and mode is an octal one")
	}
	m.folder = tar.Header{Typeflag: tar.TypeDir, Mode: int64(mode), Uid: int(uid), Gid: int(gid)}
	if m.kind == "tmpfs" {
		m.folder.Mode = 0o1777
	}
	if m.kind == "tmpfs" || m.kind == "cache" && options["from"] == "" {
		return m, nil
	}
	m.content = &copying{sources: []string{cmp.Or(options["source"], "/")}, literal: true}
	return m, s.locate(ctx, i, options["from"], m.content)
}

// runMounted runs a step with its mounts, writes its layer to w, and stores its caches.
func (j *job) runMounted(ctx context.Context, step Step, lower []image.Layer, mounts []*mount, w io.Writer) error {
	files, err := layerFiles(lower).tree()
	if err != nil {
		return err
	}
	split := &splitter{mounts: mounts, image: files}
	layers := slices.Clone(lower)
	for _, m := range mounts {
		added, err := j.mountLayers(ctx, m, layers)
		if err != nil {
			return err
		}
		layers = append(layers, added...)
	}
	dir, done, err := j.Store.Scratch()
	if err != nil {
		return err
	}
	defer done()
	if split.changes, err = os.Create(filepath.Join(dir, "changes")); err != nil {
		return err
	}
	defer split.changes.Close()
	if err := j.Run(ctx, Distinct(layers), step, capture.AtMost(split.changes, layer.DefaultMaxBytes)); err != nil {
		return err
	}
	if err := split.list(); err != nil {
		return err
	}
	for _, m := range mounts {
		if m.kind == "cache" && !m.readOnly {
			if err := j.saveCache(ctx, m, split); err != nil {
				return err
			}
		}
	}
	return split.write(w, nil)
}

// mountLayers returns what goes on lower to make a mount.
func (j *job) mountLayers(ctx context.Context, m *mount, lower []image.Layer) ([]image.Layer, error) {
	files, err := layerFiles(lower).tree()
	if err != nil {
		return nil, err
	}
	if m.target, err = files.resolve(m.target); err != nil || m.target == "/" {
		return nil, fault.Inputf("--mount: the target is a link to /, or a loop of links")
	}
	// Cover hides what the image has at the target.
	cover, err := j.Store.Put(ctx, func(w io.Writer) error { return m.writeCover(w, files) })
	if err != nil {
		return nil, err
	}
	layers := []image.Layer{cover}
	if c := m.content; c != nil {
		c.target = m.target
		filled, err := j.copyLayer(ctx, *c, slices.Concat(lower, layers))
		if err != nil {
			return nil, err
		}
		layers = append(layers, filled)
	}
	if m.kind != "cache" {
		return layers, nil
	}
	m.remembered = image.Key("cache 1", j.owner, m.id, m.key())
	if m.history, err = j.Store.Recall(ctx, m.remembered); err != nil || m.history == nil {
		return layers, err
	}
	// A cache's layers say nothing of the folders above it, and the topmost layer's mode is the one that shows.
	parents, err := j.Store.Put(ctx, func(w io.Writer) error {
		out := newOutput(w, files)
		if err := out.folder(path.Dir(m.target), nil); err != nil {
			return err
		}
		return out.Close()
	})
	return slices.Concat(layers, m.history, []image.Layer{parents}), err
}

func (m *mount) writeCover(w io.Writer, lower tree) error {
	out := newOutput(w, lower)
	dir, base := path.Split(m.target)
	if err := out.folder(path.Clean(dir), nil); err != nil {
		return err
	}
	folder, name := m.folder, m.target[1:]+"/"
	headers := []*tar.Header{&folder, {Name: name + opaqueMarker}}
	if m.content != nil {
		from, err := m.content.from.tree()
		if err != nil {
			return err
		}
		if source, _ := from.resolve(m.content.sources[0]); !from.isDir(source) {
			headers = []*tar.Header{{Name: dir[1:] + whiteoutPrefix + base}}
		} else if m.kind == "bind" && from[source] != nil {
			folder = *from[source]
		}
	}
	folder.Name = name
	for _, h := range headers {
		if err := out.WriteHeader(h); err != nil {
			return err
		}
	}
	return out.Close()
}

func (j *job) saveCache(ctx context.Context, m *mount, split *splitter) error {
	switch changed, removed := split.touches(m); {
	case removed:
		return j.Store.Remember(m.remembered, nil)
	case !changed:
		return nil
	}
	latest, err := j.Store.Put(ctx, func(w io.Writer) error { return split.write(w, m) })
	if err != nil {
		return err
	}
	history := append(slices.Clip(m.history), latest)
	if len(history) > maxCacheLayers {
		merged, err := j.Store.Put(ctx, func(w io.Writer) error { return layer.Merge(w, image.Paths(history), nil) })
		if err != nil {
			return err
		}
		history = []image.Layer{merged}
	}
	return j.Store.Remember(m.remembered, history)
}
