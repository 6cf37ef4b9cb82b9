package workload

import (
	"github.com/agentbox/agentbox/internal/image"
)

// stockImage returns the name of the built-in image for the kits to be built on, given the
// one that was asked for. A sandbox that is being changed stays on its release of Debian:
// its own files go with that, and a program built on a later one may not run there.
func (s *Selection) stockImage(asked string) (string, error) {
	if asked != "" || s.before == nil || s.before.Own != nil {
		return asked, nil
	}
	release, err := s.loader.Store.Release(s.before.Layers())
	if release == "" {
		return "", err
	}
	return image.Base + ":" + release, nil
}
