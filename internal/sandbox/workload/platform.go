package workload

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// ownVariables are those of sbx@1, which nobody else may set for an agent.
var ownVariables = []string{"IS_SANDBOX", "WORKSPACE_DIR", "SANDBOX_NAME", "SANDBOX_ID"}

func sandboxEnv(dir, name string) []string {
	return []string{"IS_SANDBOX=1", "WORKSPACE_DIR=" + dir, "SANDBOX_NAME=" + cmp.Or(name, "agentbox")}
}

// Settable returns env without the variables that tell an agent of its sandbox. P may be nil.
func (p *Bundle) Settable(env []string) []string {
	if p == nil || !p.Setup.Agent {
		return env
	}
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(ownVariables, name)
	})
}

func (b *setUp) sandboxID() string { return "SANDBOX_ID=" + cmp.Or(b.SandboxID, b.lease.ID()) }

// workdirScript makes the image's working folder a link to the workspace, or a folder
// again if it is the workspace. The links that agentbox makes end in "/.".
// It deletes no file and writes only on the sandbox's own disk, and prints a word if it cannot.
const workdirScript = `
dir=$1 workspace=$2
case $(readlink "$dir") in
"$workspace/.") exit ;;
*/.) rm "$dir" || exit ;;
esac
[ "$dir" != "$workspace" ] || { mkdir -p "$dir" && chown 1000:1000 "$dir"; exit; }
above=$dir
until above=${above%/*}; [ -e "$above/" ]; do :; done
if [ "$(stat -c %d "$above/")" = "$(stat -c %d /)" ] && { [ ! -e "$dir" ] || rmdir "$dir"; }; then
	mkdir -p "${dir%/*}/" && ln -s "$workspace/." "$dir"
else
	echo occupied
fi`

// linksWorkdir reports whether the image's working folder is to lead to the workspace.
func (p *Bundle) linksWorkdir() bool {
	return p.Setup.Agent && path.IsAbs(p.Dir) && path.Clean(p.Dir) != "/"
}

// WritesInto reports whether a kit has a file for one of the folders, or for the working folder that leads to the first.
func (p *Bundle) WritesInto(folders []string) bool {
	return slices.ContainsFunc(p.Setup.Files, func(f kit.File) bool {
		return fspath.WithinAny(folders, f.Path) || p.linksWorkdir() && fspath.Below(path.Clean(p.Dir), f.Path)
	})
}

// linkWorkdir puts the workspace at the image's working folder too. A link, unlike a second
// mount, leads through all that covers the user's folder, now and later.
func (b *setUp) linkWorkdir(ctx context.Context) error {
	dir, workspace := path.Clean(b.Dir), b.lease.Info().Dir
	if !b.linksWorkdir() || fspath.Below(dir, workspace) || fspath.Below(workspace, dir) || dir == workspace && !b.Installed {
		return nil
	}
	said, err := b.files.At("/", agentbox.Root).Output(ctx, "sh", "-c", workdirScript, "workdir", dir, workspace)
	if err != nil {
		return fmt.Errorf("put the workspace at %s: %w", dir, err)
	}
	if len(said) == 0 && slices.Contains(b.userFolders, workspace) {
		b.userFolders = append(slices.Clip(b.userFolders), dir)
	}
	if len(said) > 0 && !b.Installed {
		b.notify(fmt.Sprintf("The workspace is only at %s, since the image's WORKDIR %s holds other files.", workspace, dir))
	}
	return nil
}
