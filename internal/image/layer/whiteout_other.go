//go:build !linux

package layer

import "os"

// Only Linux mounts overlays. Elsewhere an unpacked layer is only read, so a deleted entry
// needs no marker.

func makeWhiteout(*os.Root, string) error { return nil }

func markOpaque(*os.Root, string) error { return nil }
