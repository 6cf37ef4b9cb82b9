package clone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
)

// mergeScript reads three files, of which the first two have $1 and $2 bytes. It prints "clean"
// and their merge, or nothing if there is a conflict.
const mergeScript = `cd ~; head -c "$1" >base; head -c "$2" >ours; cat >theirs
	status=0; git merge-file --quiet ours base theirs || status=$?
	if [ $status = 0 ]; then printf clean; cat ours; fi
	[ $status -lt 128 ]`

// pick returns the side that has changed, if at most one has, or both alike.
func pick[T comparable](base, ours, theirs T) (_ T, ok bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

// merge returns a file with the changes that ours and theirs have each made to base, as git merges them.
func merge(ctx context.Context, box gitbox.Git, base, ours, theirs filetree.Side) (_ filetree.Side, ok bool, _ error) {
	for _, s := range []filetree.Side{base, ours, theirs} {
		if s.Version == "" || s.Version[0] == filetree.Link {
			return filetree.Side{}, false, nil
		}
	}
	kind, _ := pick(base.Version[0], ours.Version[0], theirs.Version[0])
	if content, ok := pick(contentOf(base.Version), contentOf(ours.Version), contentOf(theirs.Version)); ok {
		if content != contentOf(ours.Version) {
			ours = theirs
		}
		return newSide(kind, ours.Text), !ours.Large, nil
	}
	if !isText(base) || !isText(ours) || !isText(theirs) {
		return filetree.Side{}, false, nil
	}
	out, err := gitIn(box, "/").runUpTo(ctx, 3*filetree.MaxText, string(slices.Concat(base.Text, ours.Text, theirs.Text)), mergeScript,
		strconv.Itoa(len(base.Text)), strconv.Itoa(len(ours.Text)))
	text, clean := strings.CutPrefix(out, "clean")
	return newSide(kind, []byte(text)), clean && err == nil, err
}

// loadAs reads a file, which must still have that version.
func loadAs(dir, name string, v filetree.Version) (s filetree.Side, err error) {
	err = filetree.WithRoot(dir, func(root *os.Root) error {
		s, err = filetree.Load(root, name)
		return err
	})
	if err == nil && s.Version != v {
		err = errors.New("it is still being changed")
	}
	if err != nil {
		return s, fmt.Errorf("read %s: %w", filetree.Quote(name), err)
	}
	return s, nil
}

// mergeFile merges the user's version of a file with the clone's.
func (c *Clone) mergeFile(ctx context.Context, box gitbox.Git, name string, base filetree.Side, users, agents filetree.Version) (_ filetree.Side, ok bool, _ error) {
	ours, err := loadAs(c.Top(), name, users)
	if err != nil {
		return ours, false, err
	}
	theirs, err := loadAs(c.path("tree"), name, agents)
	if err != nil {
		return theirs, false, err
	}
	return merge(ctx, box, base, ours, theirs)
}

// writeSide makes a regular file.
func writeSide(to *os.Root, name string, s filetree.Side) (filetree.Version, error) {
	perm := fs.FileMode(0o666)
	if s.Version[0] == filetree.Executable {
		perm = 0o777
	}
	file, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return "", err
	}
	_, err = file.Write(s.Text)
	return s.Version, errors.Join(err, file.Close())
}
