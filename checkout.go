package agentbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

// Where the sandbox that makes a checkout has the source's objects and its refs.
const sourceObjects, sourceRefs = "/mnt/objects", "/tmp/source.git"

// overlaidMarker is beside a kept checkout whose changes are among the sandbox's own files.
const overlaidMarker = "overlaid"

// checkoutScript copies one commit and its history, and so none of the source's
// other objects. Its arguments are the revision and the kind of hash.
const checkoutScript = `
	git init --quiet --template= --object-format="$2" --bare ` + sourceRefs + `
	echo ` + sourceObjects + ` >` + sourceRefs + `/objects/info/alternates
	commit=$(git --git-dir=` + sourceRefs + ` rev-parse --quiet --verify "$1^{commit}") || { echo "there is no commit $1" >&2; exit 1; }
	git config --global safe.directory '*'
	git init --quiet --template= --object-format="$2" .
	git -c gc.auto=0 -c maintenance.auto=false fetch --quiet --no-tags --no-write-fetch-head --update-shallow ` + sourceRefs + ` "$commit"
	git checkout --quiet --detach "$commit"
	printf %s "$commit"`

// checkout returns the mount, if any, that puts the checkout in its place, and
// completes info's commit. The host's git never runs on a local repository: a
// sandbox may have touched it.
func (p *Pool) checkout(ctx context.Context, request Request, info *LeaseInfo) ([]Mount, error) {
	mounted := slices.ContainsFunc(request.Mounts, func(m Mount) bool { return within(m.Target, request.Dir) })
	if request.Repository == "" && (mounted || request.Mode.Writes()) {
		return nil, nil
	}
	dir := p.checkoutDir(info.ID)
	mount := Mount{Source: filepath.Join(dir, "tree"), Target: request.Dir, Access: ReadOnly}
	if request.Mode.Writes() {
		// It is the pool's own copy, so its changes need not reach the host, and a disk
		// limit covers them only if they do not. Once an overlay has some, it must stay.
		_, err := os.Stat(filepath.Join(dir, overlaidMarker))
		if mount.Access = ReadWrite; err == nil || request.Limits.Disk > 0 || !p.Capabilities().WritableMounts {
			mount.Access = CopyOnWrite
		}
	}
	if err := p.fillCheckout(ctx, request, info, mount.Source); err != nil {
		return nil, err
	}
	if mount.Access == CopyOnWrite && request.Keep != "" {
		if err := atomicfile.Write(filepath.Join(dir, overlaidMarker), nil, 0o600); err != nil {
			return nil, err
		}
	}
	return []Mount{mount}, nil
}

// fillCheckout puts the request's commit in tree, unless a kept sandbox has its work there.
func (p *Pool) fillCheckout(ctx context.Context, request Request, info *LeaseInfo, tree string) error {
	dir := filepath.Dir(tree)
	if commit, err := os.ReadFile(filepath.Join(dir, "commit")); err == nil {
		info.Commit = string(commit)
		return nil
	}
	if err := p.removeCheckout(info.ID); err != nil {
		return err
	}
	if err := os.MkdirAll(tree, 0o755); err != nil || request.Repository == "" {
		return err
	}
	commit, err := p.copyCommit(ctx, request, dir, tree)
	if err == nil && request.Keep != "" {
		err = atomicfile.Write(filepath.Join(dir, "commit"), []byte(commit), 0o600)
	}
	if err != nil {
		return fmt.Errorf("check out %s: %w", request.Repository, err)
	}
	info.Commit = commit
	return nil
}

func (p *Pool) copyCommit(ctx context.Context, request Request, dir, tree string) (commit string, err error) {
	source, revision := request.Repository, cmp.Or(request.Commit, "HEAD")
	if gitrepo.IsURL(source) {
		source = filepath.Join(dir, "fetched")
		defer os.RemoveAll(source)
		if revision, err = gitrepo.Fetch(ctx, request.Repository, revision, source); err != nil {
			return "", err
		}
	}
	found, err := gitrepo.Find(source)
	if err != nil {
		return "", err
	}
	objects, err := found.Objects()
	if err != nil {
		return "", err
	}
	// The source's config stays on the host: it may hold a credential.
	job := Request{Task: "check out a repository", Mounts: []Mount{{Source: objects, Target: sourceObjects, Access: ReadOnly}}}
	inPlace := p.Capabilities().WritableMounts
	if inPlace {
		job.Mounts = append(job.Mounts, Mount{Source: tree, Target: DefaultDir, Access: ReadWrite})
	}
	err = p.borrow(ctx, job, func(r *Runner) error {
		if err := layer.Piped(found.PackRefs, func(refs io.Reader) error { return r.At("/", "").Unpack(ctx, sourceRefs, refs) }); err != nil {
			return err
		}
		out, err := r.Output(ctx, "sh", "-ec", checkoutScript, "checkout", revision, found.ObjectFormat())
		if commit = string(out); err != nil || inPlace {
			return fault.Input(err)
		}
		return copyOut(ctx, r, tree)
	})
	if err == nil && !gitrepo.IsHash(commit) {
		err = fmt.Errorf("git answered %.80q, which is no commit", commit)
	}
	return commit, err
}

// copyOut copies r's folder into one of the host.
func copyOut(ctx context.Context, r *Runner, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return layer.Piped(func(w io.Writer) error { return r.Pack(ctx, ".", w) }, func(packed io.Reader) error {
		packed = io.LimitReader(packed, layer.DefaultMaxBytes)
		if err := archive.Unpack(root, packed); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, packed)
		return err
	})
}

func (p *Pool) checkoutDir(id string) string { return filepath.Join(p.dirs.State, "checkouts", id) }

func (p *Pool) removeCheckout(id string) error { return removeall.Tree(p.checkoutDir(id)) }

// canonicalRepository gives all the names of one local repository one spelling.
func canonicalRepository(name string) (string, error) {
	name = strings.TrimPrefix(name, "file://")
	if name == "" || gitrepo.IsURL(name) {
		return name, nil
	}
	found, err := gitrepo.Find(name)
	return cmp.Or(found.Top, found.Common), err
}

// repositoryKey is the same for the usual spellings of one repository's URL.
func repositoryKey(name string) string {
	if !gitrepo.IsURL(name) {
		return name
	}
	if _, rest, ok := strings.Cut(name, "://"); ok {
		name = rest
	} else {
		name = strings.Replace(name, ":", "/", 1)
	}
	name = name[strings.Index(name, "@")+1:]
	return strings.ToLower(strings.TrimSuffix(strings.TrimRight(name, "/"), ".git"))
}
