package checkpoint

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// An identity tells a skipped file or folder from any other, wherever its folder is moved to.
// A sandbox cannot rename a hidden path itself, which is a mount point.
type identity struct {
	Name  text   `json:"name"`
	Inode uint64 `json:"inode"`
	Birth int64  `json:"birth,omitempty"` // since the inode of a deleted file is soon used again
}

// A sighting is where a checkpoint met something that it skipped.
type sighting struct {
	identity
	Path   text `json:"path"`             // absolute
	Origin text `json:"origin,omitempty"` // the path that is to be skipped, if it has been moved from there
	Folder bool `json:"folder,omitempty"`
}

// secrets decides what a scan skips.
type secrets struct {
	skip  func(path string, isDir bool) bool
	known map[uint64][]sighting // by inode, from earlier checkpoints
	// lasting skips what is known and has been moved, whatever skip says of its origin.
	lasting bool

	mu   sync.Mutex
	seen []sighting
}

func (s *secrets) remember(sightings []sighting) {
	if s.known == nil {
		s.known = map[uint64][]sighting{}
	}
	for _, known := range sightings {
		s.known[known.Inode] = append(s.known[known.Inode], known)
	}
}

// hides reports whether to skip the entry of dir that has that name, path and stat.
func (s *secrets) hides(dir int, name, path string, stat *unix.Stat_t) bool {
	isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	hidden, candidates := s.skip(path, isDir), s.known[stat.Ino]
	if !hidden && len(candidates) == 0 {
		return false
	}
	found := sighting{identity: identity{text(name), stat.Ino, birthTime(dir, name)}, Path: text(path), Folder: isDir}
	for _, known := range candidates {
		if origin := cmp.Or(known.Origin, known.Path); !hidden && known.identity == found.identity && (s.lasting && origin != found.Path || s.skip(string(origin), isDir)) {
			if hidden = true; origin != found.Path {
				found.Origin = origin
			}
		}
	}
	if hidden {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen = append(s.seen, found)
	}
	return hidden
}

func (o *objects) putSightings(seen []sighting) (hash, error) {
	if len(seen) == 0 {
		return hash{}, nil
	}
	slices.SortFunc(seen, func(a, b sighting) int { return cmp.Compare(a.Path, b.Path) })
	data, err := json.Marshal(slices.Compact(seen))
	if err != nil {
		return hash{}, err
	}
	return o.put(data)
}

func (o *objects) sightings(s state) (seen []sighting, err error) {
	data, err := o.get(s.Skipped)
	if len(data) > 0 {
		err = json.Unmarshal(data, &seen)
	}
	return seen, err
}
