package sandboxcmd

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/kitcmd"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// sandboxFlags are the flags that run and create share.
type sandboxFlags struct {
	choice workload.Choice
	name   string
	clone  bool
	server server
	image  agentbox.Image
}

func (o *sandboxFlags) addFlags(set *pflag.FlagSet) {
	set.StringVar(&o.name, "name", "", "the sandbox's `NAME` (default: WORKLOAD-FOLDER)")
	set.BoolVar(&o.clone, "clone", false, "work on a private copy of the first folder's repository; see diff and apply")
	set.BoolVar(&o.image.Desktop, "desktop", false, "add a desktop, which view shows")
	set.StringSliceVar(&o.image.Packages, "package", nil, "add a Debian `PACKAGE`")
	o.choice.AddFlags(set)
	o.server.addFlag(set)
}

// A wish is the sandbox that the user described.
type wish struct {
	con      *console.Console
	box      sandbox.Box
	record   sandbox.Record // without a plan, until one is made
	provider string         // as typed
	kits     *workload.Selection
}

// wish checks what the user typed. Args are the workload and its folders; if
// there are none, here says whether to take the current one.
func (o *sandboxFlags) wish(ctx context.Context, con *console.Console, common *options.Flags, args []string, here bool) (_ *wish, err error) {
	w := &wish{con: con, provider: common.Provider, record: sandbox.Record{Created: time.Now().UTC(), FixedLease: common.FixedLease()}}
	r := &w.record
	if w.box.Dirs, err = home.Find(); err != nil {
		return nil, err
	}
	if r.Request, err = common.Request(); err != nil {
		return nil, err
	}
	if r.Env, err = common.Env(); err != nil {
		return nil, err
	}
	r.Request.Image = o.image
	if err := w.findFolders(args[1:], here, o.clone); err != nil {
		return nil, err
	}
	if o.name != "" {
		if err := home.CheckName(o.name); err != nil {
			return nil, err
		}
	}
	host, err := kitcmd.Host(con)
	if err != nil {
		return nil, err
	}
	o.choice.Workload, o.choice.Env = args[0], r.Env
	if w.kits, err = workload.Select(ctx, host, o.choice); err != nil {
		return nil, err
	}
	w.box.Name = cmp.Or(o.name, defaultName(w.kits.Name(), r.Folders))
	return w, nil
}

func (w *wish) findFolders(args []string, here, clone bool) error {
	r := &w.record
	for _, arg := range args {
		folder, err := workspace.ParseFolder(arg, w.box.Dirs)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(r.Folders, func(f workspace.Folder) bool { return f.Path == folder.Path }) {
			return fault.Inputf("%s is named twice", folder.Path)
		}
		r.Folders = append(r.Folders, folder)
	}
	if len(args) == 0 && (here || clone) {
		switch folder, err := workspace.ParseFolder(".", w.box.Dirs); {
		case err == nil:
			r.Folders = append(r.Folders, folder)
		case clone:
			return err
		default:
			w.con.Notef("The current folder is not mounted: %v.", errors.Unwrap(errors.Unwrap(err)))
		}
	}
	if !clone {
		return nil
	}
	source, err := gitrepo.Find(r.Folders[0].Path)
	switch {
	case errors.Is(err, gitrepo.ErrNone) || err == nil && source.Top == "":
		return fault.Hint(fault.Inputf("clone %s: it is not in a git repository's working tree", r.Folders[0].Path),
			"run `git init` there, or leave out --clone")
	case err != nil:
		return err
	case r.Folders[0].ReadOnly:
		return fault.Inputf("a clone cannot be read-only: leave out :ro, since the original is never changed anyway")
	}
	r.Cloned = source.Top
	_, err = workspace.ParseFolder(source.Top, w.box.Dirs)
	return err
}

// defaultName joins the workload's name and the first folder's, as far as a name allows.
func defaultName(workload string, folders []workspace.Folder) string {
	if len(folders) > 0 {
		workload += "-" + filepath.Base(folders[0].Path)
	}
	name := strings.Join(strings.FieldsFunc(workload, func(r rune) bool { return home.CheckName("a"+string(r)) != nil }), "-")
	if name != workload || home.CheckName(name) != nil {
		// What was left out may be all that tells two folders apart.
		name = fmt.Sprintf("%.54s-%.3x", cmp.Or(strings.Trim(name, "-_."), "sandbox"), sha256.Sum256([]byte(workload)))
	}
	return name
}

// plan chooses the provider, and builds what the sandbox needs. The caller
// closes the pool once the sandbox has booted.
func (w *wish) plan(ctx context.Context) (*agentbox.Pool, error) {
	provider, err := options.Provider(ctx, w.con, w.provider)
	if err != nil {
		return nil, err
	}
	pool, err := options.PoolOn(ctx, w.con, provider)
	if err != nil {
		return nil, err
	}
	w.record.Provider = provider.Name()
	if w.record.Plan, err = w.kits.Plan(ctx, pool, w.record.Request); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return pool, nil
}
