package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/sandbox/gitguard"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
)

// Mark takes a checkpoint of a sandbox's writable live folders, outside any session. It gets
// that ID, which it may share with a checkpoint of the sandbox's own files.
func (s *Store) Mark(ctx context.Context, sandbox, id, label string, paths []string, rules hide.Rules) (notes []string, err error) {
	defer func() {
		if err != nil {
			err = s.withHint(fmt.Errorf("take a checkpoint of the live folders: %w", err))
		}
	}()
	var (
		folders    []Folder
		gitFolders []string
	)
	for _, path := range paths {
		if slices.ContainsFunc(paths, func(other string) bool { return other != path && within(other, path) }) {
			continue
		}
		layout, err := survey(ctx, path)
		if err != nil {
			return nil, err
		}
		folder := Folder{Path: path, Rules: rules}
		for _, repo := range layout.Repos {
			folder.Repos = append(folder.Repos, repo.Repo)
		}
		folders, gitFolders = append(folders, folder), append(gitFolders, layout.Empty...)
	}
	if len(folders) == 0 {
		return nil, nil
	}
	v, err := s.openView(ctx, &log{header: header{Sandbox: sandbox, Folders: logFolders(folders)}})
	if err != nil {
		return nil, err
	}
	defer v.close()
	v.alsoHidden = gitFolders
	if err := v.readNow(ctx); err != nil {
		return nil, err
	} else if v.blind != nil {
		return nil, v.blind
	}
	for i, r := range v.readings {
		if folders[i].LeftOut = r.LeftOut; v.now[i].State.Gaps != "" {
			v.notes = append(v.notes, gapNote(r.Path, v.now[i].State.Gaps))
		}
	}
	session := &Session{store: s, header: header{Sandbox: sandbox, Folders: logFolders(folders)}}
	if _, err := session.record(v.stores, point{ID: id, Kind: atMark, Label: label}, v.now); err != nil {
		return nil, err
	}
	session.log.close()
	return v.notes, nil
}

// survey finds a folder's repositories, as a boot would.
func survey(ctx context.Context, path string) (*gitguard.Layout, error) {
	var marks []string
	_ = filepath.WalkDir(path, func(below string, entry fs.DirEntry, err error) error {
		if err != nil || below == path {
			return nil //nolint:nilerr // the checkpoint names what cannot be read
		}
		if entry.Name() == ".git" || entry.Name() == "HEAD" {
			marks = append(marks, below)
		}
		if entry.IsDir() && (entry.Name() == ".git" || hide.IsGeneratedName(entry.Name())) {
			return fs.SkipDir
		}
		return nil
	})
	return gitguard.Survey(ctx, path, marks)
}

// Unmark deletes the checkpoint that Mark took with that ID, if there is one.
func (s *Store) Unmark(sandbox, id string) error {
	logs, err := s.logs(nil)
	for _, l := range logs {
		if l.Sandbox == sandbox && l.first().Kind == atMark && l.first().ID == id {
			err = errors.Join(err, os.Remove(l.path))
		}
	}
	return err
}
