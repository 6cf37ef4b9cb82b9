//go:build linux

package gitfilter

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/agentbox/agentbox/internal/sys/gitlfs"
)

// lfs does Git LFS's work on two stores: the git folder's own, which git-lfs would use too,
// and the user's, which is read-only.
type lfs struct {
	gitDir       *os.Root
	usersObjects string
}

func (l lfs) clean(path string, content *io.SectionReader) (io.Reader, error) {
	if _, ok := asPointer(content); ok || content.Size() == 0 {
		return content, nil
	}
	pointer, err := gitlfs.PointerTo(rewound(content))
	if err != nil {
		return nil, err
	}
	// In a read-only git folder, git can only be comparing.
	if object, err := l.open(pointer); err == nil {
		object.Close()
	} else if err := pointer.Store(l.gitDir, "lfs", rewound(content)); err != nil && !errors.Is(err, syscall.EROFS) {
		return nil, fmt.Errorf("store %q for Git LFS: %w", path, err)
	}
	return strings.NewReader(pointer.String()), nil
}

func (l lfs) smudge(path string, content *io.SectionReader) (io.Reader, error) {
	pointer, ok := asPointer(content)
	if !ok {
		return content, nil
	}
	if object, err := l.open(pointer); err == nil {
		return object, nil
	}
	// If git-lfs is installed here, it downloads the object into the git folder's store.
	download := exec.Command("git-lfs", "smudge", "--", path)
	download.Stdin, download.Stderr = rewound(content), os.Stderr
	if download.Run() == nil {
		if object, err := l.open(pointer); err == nil {
			return object, nil
		}
	}
	say("%q is checked out as a pointer, since its content has not been downloaded; `git lfs pull` does that", path)
	return content, nil
}

func (l lfs) open(pointer gitlfs.Pointer) (*os.File, error) {
	if object, err := pointer.Open(l.gitDir, "lfs/objects"); err == nil {
		return object, nil
	}
	users, err := os.OpenRoot(l.usersObjects)
	if err != nil {
		return nil, err
	}
	defer users.Close()
	return pointer.Open(users, ".")
}

func asPointer(content *io.SectionReader) (gitlfs.Pointer, bool) {
	head, _ := io.ReadAll(io.LimitReader(rewound(content), gitlfs.MaxPointer+1))
	return gitlfs.ParsePointer(head)
}
