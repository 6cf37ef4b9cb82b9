package clone

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

// A merge needs the content that both sides started from. Mostly the user's commit has it.
// The rest is kept in the folder contents, which no sandbox sees.

// isText reports whether a file can be merged by lines.
func isText(s filetree.Side) bool {
	return s.Version != "" && s.Version[0] != filetree.Link && !s.Large && bytes.IndexByte(s.Text, 0) < 0
}

func newSide(kind byte, text []byte) filetree.Side {
	hash := sha256.Sum256(text)
	return filetree.Side{Version: filetree.NewVersion(kind, hash[:]), Text: text}
}

// contentOf returns the part of a version that stands for its content.
func contentOf(v filetree.Version) string { return string(v[min(1, len(v)):]) }

// checkedOutAs returns the file that a blob becomes, if that has the content of v. Git may
// change the ends of its lines.
func checkedOutAs(blob filetree.Side, v filetree.Version) (filetree.Side, bool) {
	if v == "" || blob.Version == "" {
		return filetree.Side{}, v == blob.Version
	}
	if contentOf(blob.Version) != contentOf(v) && isText(blob) {
		blob = newSide(v[0], bytes.ReplaceAll(blob.Text, []byte("\n"), []byte("\r\n")))
	}
	same := contentOf(blob.Version) == contentOf(v)
	blob.Version = v
	return blob, same
}

// keep stores a file's content, if that is text. The caller syncs.
func (c *Clone) keep(s filetree.Side) error {
	if !isText(s) {
		return nil
	}
	if err := os.MkdirAll(c.path("contents"), 0o700); err != nil {
		return err
	}
	if _, ok := c.kept(s.Version); ok {
		return nil
	}
	return os.WriteFile(filepath.Join(c.path("contents"), contentOf(s.Version)), s.Text, 0o600)
}

// keepFiles keeps those of the clone's files that have these versions.
func (c *Clone) keepFiles(files filetree.Versions) error {
	return filetree.WithRoot(c.path("tree"), func(tree *os.Root) error {
		for name, v := range files {
			if info, err := tree.Lstat(name); err != nil || info.Size() > filetree.MaxText {
				continue
			}
			s, err := filetree.Load(tree, name)
			if err == nil && s.Version == v {
				err = c.keep(s)
			}
			if err != nil {
				return fmt.Errorf("keep a copy of %s: %w", filetree.Quote(name), err)
			}
		}
		return nil
	})
}

// kept returns the file of a version, if its content was kept.
func (c *Clone) kept(v filetree.Version) (filetree.Side, bool) {
	if v == "" {
		return filetree.Side{}, true
	}
	text, err := os.ReadFile(filepath.Join(c.path("contents"), contentOf(v)))
	s := newSide(v[0], text)
	return s, err == nil && s.Version == v
}

// dropUnusedContents deletes what the state does not refer to.
func (c *Clone) dropUnusedContents() {
	entries, _ := os.ReadDir(c.path("contents"))
	if len(entries) == 0 {
		return
	}
	lists, used := []filetree.Versions{c.state.Base, c.state.Start, c.state.Branched}, map[string]bool{}
	for _, apply := range c.state.Applies {
		lists = append(lists, apply.Base)
	}
	for _, list := range lists {
		for _, v := range list {
			used[contentOf(v)] = true
		}
	}
	for _, entry := range entries {
		if !used[entry.Name()] {
			os.Remove(filepath.Join(c.path("contents"), entry.Name()))
		}
	}
}

// recall returns the earlier versions of files. One whose content is neither kept nor in the
// user's commit is returned as too large to read. open gives git on the history of a repository.
func (c *Clone) recall(ctx context.Context, files filetree.Versions, open func(repository) git) (map[string]filetree.Side, error) {
	found, missing := map[string]filetree.Side{}, map[repository][]string{}
	for name, v := range files {
		var ok bool
		if found[name], ok = c.kept(v); !ok {
			found[name] = filetree.Side{Version: v, Large: true}
			repo, rest := c.state.repositoryOf(name)
			missing[repo] = append(missing[repo], rest)
		}
	}
	for repo, names := range missing {
		if err := open(repo).files(ctx, repo.Head, names, func(name string, blob filetree.Side) {
			name = path.Join(repo.Dir, name)
			if s, ok := checkedOutAs(blob, files[name]); ok {
				found[name] = s
			}
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}
