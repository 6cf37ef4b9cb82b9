package gitfilter

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/gitlfs"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// lfsStore returns the folder in which the user's Git LFS has its folder of objects.
func lfsStore(repo gitrepo.Repo, config gitrepo.Config) string {
	store := config.Get("lfs.storage")
	if store == "" {
		store = "lfs"
	}
	if filepath.IsAbs(store) {
		return filepath.Clean(store)
	}
	return filepath.Join(repo.Common, store)
}

// lfsTarget is where a sandbox has the user's LFS objects.
func (s Source) lfsTarget() string {
	if s.Objects != "" {
		return path.Join(s.Objects, "../lfs/objects")
	}
	sum := sha256.Sum256([]byte(s.Repo.Common))
	return fmt.Sprintf("/mnt/agentbox-lfs/%x/lfs/objects", sum[:6])
}

// lfsMounts shows the user's LFS objects, if there are any.
func (s Source) lfsMounts() []agentbox.Mount {
	repo, config := s.Repo, s.Config
	objects, err := filepath.EvalSymlinks(filepath.Join(lfsStore(repo, config), "objects"))
	if err != nil || len(DriversIn(config).Named(LFS)) == 0 {
		return nil
	}
	// A sandbox may have made this repository, so its own links and settings cannot have
	// another folder of the host shown.
	var scope string
	for _, setting := range config {
		if setting.Key == "lfs.storage" {
			scope = setting.Scope
		}
	}
	usersChoice := (scope == "global" || scope == "system") && filepath.IsAbs(config.Get("lfs.storage"))
	if below, err := filepath.Rel(repo.Common, objects); !usersChoice && (err != nil || !filepath.IsLocal(below)) {
		return nil
	}
	return []agentbox.Mount{{Source: objects, Target: s.lfsTarget(), Access: agentbox.ReadOnly}}
}

// HasLFS reports whether a sandbox's git folder has LFS objects of its own.
func HasLFS(gitDir string) bool {
	_, err := os.Lstat(filepath.Join(gitDir, "lfs", "objects"))
	return err == nil
}

// CopyLFS copies objects from a sandbox's git folder to the user's store. It skips those that
// the sandbox lacks, as it does for commits that it has fetched. If one is not what its pointer
// says, it copies none, and the error matches [gitlfs.ErrDamaged].
func CopyLFS(gitDir string, repo gitrepo.Repo, config gitrepo.Config, pointers []gitlfs.Pointer) error {
	if len(pointers) == 0 {
		return nil
	}
	from, err := openFolder(gitDir)
	if err != nil {
		return err
	}
	defer from.Close()
	store := lfsStore(repo, config)
	if resolved, err := filepath.EvalSymlinks(store); err == nil {
		store = resolved
	}
	above, err := filepath.EvalSymlinks(filepath.Dir(store))
	if err != nil {
		return err
	}
	to, err := openFolder(above)
	if err != nil {
		return err
	}
	defer to.Close()
	store = filepath.Base(store)

	var wanted []gitlfs.Pointer
	for _, pointer := range pointers {
		if present, err := pointer.Open(to.Root, path.Join(store, "objects")); err == nil {
			present.Close()
		} else if err := checkObject(from, pointer); err == nil {
			wanted = append(wanted, pointer)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("LFS object %s: %w", pointer.OID, gitlfs.ErrDamaged)
		}
	}
	for _, pointer := range wanted {
		if err := copyObject(from, to, store, pointer); err != nil {
			return fmt.Errorf("copy LFS object %s: %w", pointer.OID, err)
		}
	}
	return nil
}

// maxLFSObject limits what a sandbox can have the host read and write for one pointer.
const maxLFSObject = 16 << 30

func checkObject(from folder, pointer gitlfs.Pointer) error {
	object, err := pointer.Open(from.Root, "lfs/objects")
	if err != nil {
		return err
	}
	defer object.Close()
	if found, err := gitlfs.PointerTo(io.LimitReader(object, maxLFSObject)); err != nil || found != pointer {
		return gitlfs.ErrDamaged
	}
	return nil
}

func copyObject(from, to folder, store string, pointer gitlfs.Pointer) error {
	object, err := pointer.Open(from.Root, "lfs/objects")
	if err != nil {
		return err
	}
	defer object.Close()
	if err := pointer.Store(to.Root, store, object); err != nil {
		return err
	}
	if err := to.giveToOwner(path.Join(store, "tmp")); err != nil {
		return err
	}
	return to.giveToOwner(path.Join(store, "objects", pointer.Path()))
}
