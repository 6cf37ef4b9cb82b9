package viewer

import (
	"crypto/sha256"
	"fmt"
	"io"
	"path"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// maxExport bounds the distinct images in one file. Browsers fail not far above it.
const maxExport = 384 << 20

// WriteHTML writes the run as one page that needs no server and no other file.
// Equal screenshots are stored once.
func WriteHTML(w io.Writer, t *trace.Trace) error {
	s := snapshotOf(t, 0)
	s.Images = map[string]string{}
	page := s.page()
	page.Attach = func(add func(id string, data []byte)) error {
		ids, total := map[[sha256.Size]byte]string{}, 0
		for _, name := range s.imageNames() {
			if _, done := s.Images[name]; done {
				continue
			}
			data, err := readImage(t, name)
			if err != nil {
				continue // the page says that it is missing
			}
			sum := sha256.Sum256(data)
			if ids[sum] == "" {
				if total += len(data); total > maxExport {
					err := fault.Inputf("the run's screenshots are over the limit of %d MiB for one page", maxExport>>20)
					return fault.Hint(err, "share the run's folder instead: `agentbox view FOLDER` opens it")
				}
				ids[sum] = fmt.Sprint("image-", len(ids))
				add(ids[sum], data)
			}
			s.Images[name] = ids[sum]
		}
		return nil
	}
	return page.Write(w)
}

func (s *snapshot) imageNames() (names []string) {
	for _, step := range s.Steps {
		names = append(names, step.Observation.Screenshot, step.Last().Screenshot)
	}
	if s.Run.Final != nil {
		names = append(names, s.Run.Final.Screenshot)
	}
	if s.Replay != nil {
		for _, frame := range s.Replay.Frames {
			for _, name := range []string{frame.Expected, frame.Actual, frame.Diff} {
				if name != "" {
					names = append(names, path.Join(s.Replay.Dir, name))
				}
			}
		}
	}
	return names
}
