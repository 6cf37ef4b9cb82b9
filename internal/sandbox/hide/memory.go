package hide

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/jsonfile"
)

// pruneAbove is how many paths are remembered before those in folders that have gone are dropped.
const pruneAbove = 5000

// stored is the content of hidden/paths.json, which all folders share.
type stored struct {
	Version int     `json:"version"`
	Hidden  []entry `json:"hidden"`
	// Own has the stamp of each ignored path that was made while a sandbox was at work.
	Own map[string]string `json:"own"`
}

// An entry is a path that has been hidden. A sandbox cannot rename or delete a covered file,
// only rename the folders above it. So the file keeps its name, and its folder keeps its inode.
type entry struct {
	Path   string `json:"path"`
	Parent fileID `json:"parent"`
	Rule   string `json:"rule,omitempty"`
	// Mounted are the folders whose sandboxes may have moved it since it was seen at Path.
	Mounted []string `json:"mounted"`
}

// An entryKey stays the same when an entry is moved.
type entryKey struct {
	parent     fileID
	name, rule string
}

func (e entry) key() entryKey { return entryKey{e.Parent, filepath.Base(e.Path), e.Rule} }

// A memory keeps a sandbox from showing a file to a later one by editing an ignore file,
// by committing the path, or by renaming a folder.
type memory struct {
	dir, folder string
	inUse       *os.File // a shared lock, which says that a sandbox may be changing the folder

	entries   map[entryKey]entry // those that concern the folder
	forgotten map[entryKey]bool
	searched  map[fileID]bool // folders that were looked for in vain
	unlisted  []string        // folders in which one of those may be
	idle      map[string]bool // which mounted folders no sandbox had when the memory was opened
	own       map[string]string
	hasOthers map[string]bool // of those stamped here, the ones with files of other users
	saved     []byte          // what the file was last told
}

func openMemory(ctx context.Context, dirs home.Dirs, folder string) (_ *memory, err error) {
	m := &memory{
		dir: filepath.Join(dirs.State, "hidden"), folder: folder,
		entries: map[entryKey]entry{}, forgotten: map[entryKey]bool{}, searched: map[fileID]bool{},
		idle: map[string]bool{}, own: map[string]string{}, hasOthers: map[string]bool{},
	}
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return nil, err
	}
	all, _, err := m.load()
	if err != nil {
		return nil, err
	}
	// Whether a folder is in use is asked before anything is looked for in it.
	for _, e := range all.Hidden {
		if fspath.Within(folder, e.Path) || slices.ContainsFunc(e.Mounted, func(other string) bool { return fspath.Within(other, folder) || fspath.Within(folder, other) }) {
			m.entries[e.key()] = e
			for _, other := range e.Mounted {
				if _, asked := m.idle[other]; !asked {
					m.idle[other] = !m.isInUse(other)
				}
			}
		}
	}
	if m.inUse, err = filelock.Shared(ctx, m.lockOf(folder)); err != nil {
		return nil, err
	}
	for path, stamp := range all.Own {
		if fspath.Within(folder, path) {
			m.own[path] = stamp
		}
	}
	m.saved = m.snapshot()
	m.relocate()
	m.settle()
	return m, nil
}

func (m *memory) emptyGitDir() string { return filepath.Join(m.dir, "empty.git") }

func (m *memory) lockOf(folder string) string {
	return filepath.Join(m.dir, fmt.Sprintf("%.12x.lock", sha256.Sum256([]byte(folder))))
}

func (m *memory) isInUse(folder string) bool {
	lock, err := filelock.TryLock(m.lockOf(folder))
	if err == nil {
		_ = os.Remove(lock.Name())
		lock.Close()
	}
	return err != nil
}

func (m *memory) close() error {
	if m.inUse == nil {
		return nil
	}
	err := m.inUse.Close()
	m.inUse = nil
	m.isInUse(m.folder) // the last user removes the lock
	return err
}

// settle forgets what is gone for good, and where an entry can no longer have been moved to.
func (m *memory) settle() {
	for key, e := range maps.Clone(m.entries) {
		if m.searched[e.Parent] && len(m.unlisted) > 0 {
			continue
		}
		e.Mounted = slices.DeleteFunc(slices.Clone(e.Mounted), func(folder string) bool { return m.idle[folder] })
		m.entries[key] = e
		_, err := os.Lstat(e.Path)
		// Of two sandboxes on one folder, the idle one takes the other's output for the host's.
		if len(e.Mounted) == 0 && (isGone(err) || e.Rule == "" && m.isUnchanged(e.Path)) {
			m.forget(key)
		} else if len(e.Mounted) == 0 && m.searched[e.Parent] { // the host has made its folder anew
			m.forget(key)
			e.Parent = idOf(filepath.Dir(e.Path))
			m.entries[e.key()] = e
		}
	}
}

func (m *memory) forget(key entryKey) {
	delete(m.entries, key)
	m.forgotten[key] = true
}

// relocate finds the entries whose folder has been renamed. One that is not found keeps its path.
func (m *memory) relocate() {
	lost, roots := map[fileID]string{}, map[string]bool{}
	for _, e := range m.entries {
		if !m.searched[e.Parent] && !isFolderAt(e.Parent, filepath.Dir(e.Path)) {
			lost[e.Parent] = ""
			for _, folder := range e.Mounted {
				roots[folder] = true
			}
		}
	}
	if len(lost) == 0 {
		return
	}
	// Most renames leave the dependency folders out, and those are the largest.
	for _, thorough := range []bool{false, true} {
		for root := range roots {
			if slices.Contains(slices.Collect(maps.Values(lost)), "") {
				m.search(root, lost, thorough)
			}
		}
	}
	for key, e := range m.entries {
		if dir, wasLost := lost[e.Parent]; dir != "" {
			e.Path = filepath.Join(dir, key.name)
			m.entries[key] = e
		} else if wasLost {
			m.searched[e.Parent] = true
		}
	}
}

// isFolderAt reports whether the folder is at that path, and not merely behind a link there.
func isFolderAt(id fileID, dir string) bool {
	resolved, err := filepath.EvalSymlinks(dir)
	return err == nil && resolved == dir && idOf(dir) == id
}

// search fills in the paths of the lost folders that are at or below dir.
func (m *memory) search(dir string, lost map[fileID]string, thorough bool) {
	if _, ok := lost[idOf(dir)]; ok {
		lost[idOf(dir)] = dir
	}
	entries, err := readDir(dir)
	// A sandbox can move nothing into a folder that is closed to it and belongs to someone else.
	if err != nil && !isGone(err) && thorough && (!errors.Is(err, fs.ErrPermission) || mayBeSandboxs(dir)) {
		m.unlisted = append(m.unlisted, dir)
	}
	for _, entry := range entries {
		if entry.IsDir() && (thorough || entry.Name() != ".git" && !IsGeneratedName(entry.Name())) {
			m.search(dir+"/"+entry.Name(), lost, thorough)
		}
	}
}

// recall returns the paths in the folder that are still to be hidden, each with its rule.
// A folder that a lost one may be in has the rule unlistedRule.
func (m *memory) recall(inForce func(rule string) bool) map[string]string {
	m.relocate()
	paths := map[string]string{}
	for _, e := range m.entries {
		if rule, taken := paths[e.Path]; fspath.Within(m.folder, e.Path) && inForce(e.Rule) && (!taken || rule != "") {
			paths[e.Path] = e.Rule
		}
	}
	for _, dir := range m.unlisted {
		if _, taken := paths[dir]; !taken && fspath.Within(m.folder, dir) {
			paths[dir] = unlistedRule
		}
	}
	return paths
}

// knows reports whether an entry is at or below path.
func (m *memory) knows(path string) bool {
	for _, e := range m.entries {
		if fspath.Within(path, e.Path) {
			return true
		}
	}
	return false
}

// isUnchanged reports whether path is a sandbox's own output, as that left it.
func (m *memory) isUnchanged(path string) bool {
	return m.own[path] != "" && m.own[path] == stampOf(path)
}

// record remembers what a walk found, and stores it if that is news.
func (m *memory) record(ctx context.Context, found *listing) error {
	remember := func(path, rule string) {
		e := entry{Path: path, Parent: idOf(filepath.Dir(path)), Rule: rule}
		if old, ok := m.entries[e.key()]; ok {
			e.Mounted = old.Mounted
		}
		m.entries[e.key()] = e
		delete(m.forgotten, e.key())
	}
	if len(found.hidden) <= MaxHidden { // or else no sandbox gets the folder live
		for path, why := range found.hidden {
			if why.rule != unlistedRule {
				remember(path, why.rule)
			}
		}
	}
	for path, wouldBeHidden := range found.included {
		if wouldBeHidden && len(found.included) <= MaxHidden {
			remember(path, "")
		}
	}
	for key, e := range m.entries {
		if (e.Rule == "" || e.Rule == alwaysRule) && found.released[e.Path] {
			m.forget(key)
		} else if fspath.Within(m.folder, e.Path) && !slices.Contains(e.Mounted, m.folder) {
			e.Mounted = append(slices.Clone(e.Mounted), m.folder)
			slices.Sort(e.Mounted)
			m.entries[key] = e
		}
	}
	maps.DeleteFunc(m.own, func(path, _ string) bool { return !found.own[path] })
	return m.save(ctx)
}

// stamp remembers the paths as a sandbox's own output, as they are at present.
func (m *memory) stamp(ctx context.Context, own map[string]bool) error {
	for path := range own {
		m.own[path], m.hasOthers[path] = inspect(path)
	}
	return m.save(ctx)
}

func (m *memory) snapshot() []byte {
	data, _ := json.Marshal(stored{Hidden: sortedEntries(m.entries), Own: m.own}) //nolint:errchkjson // only strings and numbers
	return data
}

func sortedEntries(entries map[entryKey]entry) []entry {
	order := func(e entry) string { return fmt.Sprint(e.Path, "\x00", e.Rule, "\x00", e.Parent) }
	return slices.SortedFunc(maps.Values(entries), func(a, b entry) int {
		if a.Path != b.Path {
			return strings.Compare(a.Path, b.Path)
		}
		return strings.Compare(order(a), order(b))
	})
}

// save merges this folder's part into the file, which other processes change too.
func (m *memory) save(ctx context.Context) error {
	snapshot := m.snapshot()
	if bytes.Equal(snapshot, m.saved) {
		return nil
	}
	lock, err := filelock.Lock(ctx, filepath.Join(m.dir, "paths.lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	all, path, err := m.load()
	if err != nil {
		return err
	}
	merged := maps.Clone(m.entries)
	for _, theirs := range all.Hidden {
		ours, known := merged[theirs.key()]
		switch {
		case known:
			for _, folder := range theirs.Mounted {
				if !slices.Contains(ours.Mounted, folder) && (!m.idle[folder] || m.isInUse(folder)) {
					ours.Mounted = append(slices.Clone(ours.Mounted), folder)
				}
			}
			merged[theirs.key()] = ours
		case m.forgotten[theirs.key()]:
		case len(all.Hidden) <= pruneAbove || slices.ContainsFunc(theirs.Mounted, exists) || exists(theirs.Path):
			merged[theirs.key()] = theirs
		}
	}
	own := maps.Clone(m.own)
	for path, stamp := range all.Own {
		if _, ours := own[path]; !ours && exists(path) && (!fspath.Within(m.folder, path) || stamp == stampOf(path)) {
			own[path] = stamp
		}
	}
	if err := atomicfile.WriteJSON(path, stored{1, sortedEntries(merged), own}, 0o600); err != nil {
		return err
	}
	m.saved = snapshot
	clear(m.forgotten)
	clear(m.idle)
	return nil
}

func exists(path string) bool { _, err := os.Lstat(path); return !isGone(err) }

func (m *memory) load() (all stored, path string, _ error) {
	path = filepath.Join(m.dir, "paths.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return all, path, nil
	} else if err != nil {
		return all, path, err
	}
	if err = jsonfile.Unmarshal(data, &all); all.Version > 1 {
		return all, path, fmt.Errorf("%s: %w", path, fault.ErrNewer)
	} else if err != nil {
		return all, path, fault.Hint(fmt.Errorf("%s %w", path, err), "delete the file, which leaves only what git ignores hidden")
	}
	return all, path, nil
}
