package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// The most that is collected from one run.
const (
	maxArtifacts     = 1000
	maxArtifactBytes = 256 << 20
)

// findFiles lists the regular files that the pattern $1 matches, or that lie in
// the folders it matches.
const findFiles = `shopt -s nullglob globstar; IFS=; for p in ./$1; do [ ! -e "$p" ] || find -H "$p" -type f -print0; done`

// Artifacts calls keep with the name and content of each file that the
// manifest's "collect" matches at this moment.
func (s *Session) Artifacts(ctx context.Context, keep func(name string, content io.Reader) error) error {
	return s.eachArtifact(ctx, keep, func(string) {})
}

// collect stores the files in the run, with a notice for each pattern that
// matches none. There are no notices if no action was performed, since no file is expected then.
func (s *Session) collect(ctx context.Context) error {
	driven := slices.ContainsFunc(s.History(), trace.Step.Performed)
	return s.eachArtifact(ctx, s.Trace.Collect, func(pattern string) {
		if driven {
			s.Trace.Run.Notices = append(s.Trace.Run.Notices, fmt.Sprintf(`"collect" has %q, which matches no file`, pattern))
		}
	})
}

func (s *Session) eachArtifact(ctx context.Context, keep func(name string, content io.Reader) error, unmatched func(pattern string)) error {
	a := s.options.App
	if a == nil {
		return nil
	}
	seen, limited := map[string]bool{}, &totalLimit{left: maxArtifactBytes}
	for _, pattern := range a.Collect {
		runner, names, err := s.match(ctx, pattern)
		if err != nil {
			return fmt.Errorf("collect %s: %w", pattern, err)
		}
		if len(names) == 0 {
			unmatched(pattern)
		}
		for _, name := range names {
			if seen[name] {
				continue
			}
			if seen[name] = true; len(seen) > maxArtifacts {
				return fault.Inputf("collect %s: more than the limit of %d files", pattern, maxArtifacts)
			}
			file, err := runner.At("/", "").Open(ctx, path.Join(runner.Dir(), name))
			if errors.Is(err, fs.ErrNotExist) {
				continue // the application is still running, and has removed it
			} else if err == nil {
				limited.from = file
				err = errors.Join(keep(name, limited), file.Close())
			}
			if err != nil {
				return fmt.Errorf("collect %q: %w", name, err)
			}
		}
	}
	return nil
}

// match finds a pattern's files, and the folder that their names are relative
// to. A relative pattern is tried in the application's folder, then in the home.
func (s *Session) match(ctx context.Context, pattern string) (runner *agentbox.Runner, names []string, err error) {
	places := []string{appDir, homeDir}
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		places, pattern = places[1:], rest
	} else if path.IsAbs(pattern) {
		places = []string{"/"}
	}
	for _, place := range places {
		runner = s.Runner.At(place, "")
		result, err := runner.Run(ctx, agentbox.Command{Args: []string{"bash", "-c", findFiles, "bash", pattern}})
		if err != nil {
			return nil, nil, err
		}
		for name := range strings.FieldsFuncSeq(string(result.Stdout), func(r rune) bool { return r == 0 }) {
			names = append(names, path.Clean(name))
		}
		if len(names) > 0 {
			break
		}
	}
	return runner, names, nil
}

// A totalLimit reads from one file after another, and fails once their total size is over the limit.
type totalLimit struct {
	from io.Reader
	left int
}

func (b *totalLimit) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if b.left -= n; b.left < 0 {
		return 0, fault.Inputf("more than the limit of %d MiB in all", maxArtifactBytes>>20)
	}
	return n, err
}
