package agentbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
)

// DefaultDir is where the checkout is, unless a Request says otherwise.
const DefaultDir = "/home/agent/workspace"

const (
	defaultDuration = time.Hour
	maxTask         = 1 << 20
	maxMounts       = 1000
)

// A Request describes a sandbox. It has no field for a credential and refuses
// a repository URL that holds one, so it is safe to log, store and send. The
// zero value asks for an empty Debian machine, without a network, for an hour.
type Request struct {
	// Task says what the sandbox is for.
	Task string `json:"task,omitempty"`

	// Repository is the folder or URL of a git repository, of which the sandbox
	// gets a private checkout. A URL is fetched by the host's git, with the
	// host's credentials. Commit is any revision, and HEAD if empty.
	Repository string `json:"repository,omitempty"`
	Commit     string `json:"commit,omitempty"`
	Mode       Mode   `json:"mode,omitempty"`

	Image   Image   `json:"image,omitzero"`
	Network Network `json:"network,omitzero"`
	Limits  Limits  `json:"limits,omitzero"`
	Mounts  []Mount `json:"mounts,omitempty"`

	// Docker gives the sandbox a Docker engine of its own, which starts on first use. Its
	// containers are under the sandbox's rules and limits. It opens more of the host's
	// kernel to the workload.
	Docker bool `json:"docker,omitempty"`

	// Dir is the checkout's place in the sandbox: where commands start, and
	// what file operations are confined to. It is [DefaultDir] if empty.
	Dir string `json:"dir,omitempty"`

	// Duration is the length of the lease.
	Duration time.Duration `json:"duration,omitempty"`

	// Keep names a sandbox whose files outlast the lease. The next request with
	// that name finds them again, until [Pool.Remove].
	Keep string `json:"keep,omitempty"`

	// From is the ID of a [Checkpoint] whose files the sandbox starts with. It cannot go
	// with Keep: see [Pool.Fork], which also says what the caller must rewrite. If the
	// checkpoint is from [Lease.Checkpoint], a zero Image, Dir, Repository or Mode is that lease's.
	From string `json:"from,omitempty"`
	// Resume gives the lease the ID, and so the placeholders, of the one that From was
	// taken of, which was not kept. Acquire returns [ErrInUse] until that has ended.
	Resume bool `json:"resume,omitempty"`

	// Wait makes Acquire wait for room instead of returning a [QuotaError].
	Wait bool `json:"wait,omitempty"`
}

// A Mode says how far an agent is trusted with the checkout.
type Mode string

// In Observe and Suggest the checkout is read-only, to the sandbox's root too.
// A request without a mode is Observe if it names a repository, and else Fix.
const (
	Observe    Mode = "observe"
	Suggest    Mode = "suggest"
	Fix        Mode = "fix"
	Autonomous Mode = "autonomous"
)

// Writes reports whether the mode lets the checkout be changed.
func (m Mode) Writes() bool { return m == Fix || m == Autonomous }

// A Mount shows a folder or a file of the host inside the sandbox.
type Mount struct {
	Source string `json:"source"`
	Target string `json:"target"` // absolute
	Access Access `json:"access,omitempty"`
}

// Access says what becomes of writes to a mount.
type Access string

const (
	ReadOnly    Access = "ro"  // they fail; this is the default
	ReadWrite   Access = "rw"  // they reach the host, as the folder's owner
	CopyOnWrite Access = "cow" // they stay in the sandbox
)

// complete checks the request and fills in its defaults.
func (r Request) complete(dirs home.Dirs) (Request, error) {
	r.Dir = path.Clean(cmp.Or(r.Dir, DefaultDir))
	if r.Mode == "" {
		if r.Mode = Fix; r.Repository != "" {
			r.Mode = Observe
		}
	}
	if err := r.check(); err != nil {
		return r, fault.Input(err)
	}
	given := r.Mounts
	r.Mounts = slices.Clone(given)
	for i, m := range given {
		m, err := m.complete(dirs, given)
		if err != nil {
			return r, fault.Input(fmt.Errorf("mount %s: %w", given[i].Source, err))
		}
		if !r.Mode.Writes() && (within(r.Dir, m.Target) || within(m.Target, r.Dir)) {
			m.Access = ReadOnly
		}
		r.Mounts[i] = m
	}
	return r, nil
}

func (r Request) check() error {
	switch {
	case !r.Mode.Writes() && r.Mode != Observe && r.Mode != Suggest:
		return fmt.Errorf("mode %q: want observe, suggest, fix or autonomous", r.Mode)
	case len(r.Task) > maxTask:
		return fmt.Errorf("task: %d bytes are over the limit of %d", len(r.Task), maxTask)
	case len(r.Mounts) > maxMounts:
		return fmt.Errorf("mounts: %d are over the limit of %d", len(r.Mounts), maxMounts)
	case r.Duration < 0:
		return fmt.Errorf("duration %v: it cannot be negative", r.Duration)
	case !path.IsAbs(r.Dir) || r.Dir == "/":
		return fmt.Errorf("dir %q: want an absolute path below /", r.Dir)
	case r.Commit != "" && r.Repository == "":
		return fmt.Errorf("commit %q: the request names no repository", r.Commit)
	case strings.HasPrefix(r.Commit, "-"), strings.HasPrefix(r.Repository, "-"):
		return fmt.Errorf("repository and commit cannot start with %q", "-")
	case holdsCredential(r.Repository):
		return fault.Hint(fmt.Errorf("repository: the URL may hold a credential"),
			"leave out the user, password and query; the host's git credential helper is used")
	case r.From != "" && r.Keep != "":
		return errors.New("from: a kept sandbox is made from a checkpoint by a fork")
	case r.Resume && r.From == "":
		return errors.New("resume: the request names no checkpoint")
	case r.Keep != "":
		if err := home.CheckName(r.Keep); err != nil {
			return err
		}
	}
	if err := r.Limits.Check(); err != nil {
		return err
	}
	return r.Network.Check()
}

// holdsCredential allows a user name only over ssh, where it is no secret.
func holdsCredential(repository string) bool {
	if !strings.Contains(repository, "://") {
		return false
	}
	u, err := url.Parse(repository)
	if err != nil {
		return true
	}
	_, password := u.User.Password()
	return password || u.RawQuery != "" || u.User != nil && u.Scheme != "ssh"
}

func (m Mount) complete(dirs home.Dirs, all []Mount) (Mount, error) {
	m.Access, m.Target = cmp.Or(m.Access, ReadOnly), path.Clean(m.Target)
	if m.Access != ReadOnly && m.Access != ReadWrite && m.Access != CopyOnWrite {
		return m, fmt.Errorf("access %q: want ro, rw or cow", m.Access)
	}
	if !path.IsAbs(m.Target) || m.Target == "/" {
		return m, fmt.Errorf("target %q: want an absolute path below /", m.Target)
	}
	source, err := filepath.Abs(m.Source)
	if err != nil {
		return m, err
	}
	if m.Source, err = filepath.EvalSymlinks(source); err != nil {
		return m, err
	}
	for _, outer := range all {
		// A sandbox may have made the link, to be shown some other file of the host.
		dir, _ := filepath.Abs(outer.Source)
		if rest, below := strings.CutPrefix(source, dir+"/"); below && outer.Access == ReadWrite {
			if dir, _ = filepath.EvalSymlinks(dir); m.Source != filepath.Join(dir, rest) {
				return m, fmt.Errorf("it is behind a link in the writable mount %s", outer.Source)
			}
		}
	}
	return m, dirs.Mountable(m.Source)
}

// within reports whether the clean path name is dir or lies below it.
func within(dir, name string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }
