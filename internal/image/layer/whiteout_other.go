//go:build !linux

package layer

import "os"

// Only Linux mounts overlays. Elsewhere an unpacked layer is just read, and
// what it deletes is absent already.

func makeWhiteout(*os.Root, string) error { return nil }

func markOpaque(*os.Root, string) error { return nil }
