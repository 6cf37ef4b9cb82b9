package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const capabilities = "security.capability"

// readXattrs returns a file's extended attributes, an overlay's own among them.
// The labels of security modules are left out, since they belong to a place.
func readXattrs(fd int) (string, error) {
	list, err := sized(func(b []byte) (int, error) { return unix.Flistxattr(fd, b) })
	if errors.Is(err, unix.ENOTSUP) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	var encoded []byte
	for _, name := range slices.Sorted(strings.SplitSeq(list, "\x00")) {
		if !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") && name != capabilities {
			continue
		}
		value, err := sized(func(b []byte) (int, error) { return unix.Fgetxattr(fd, name, b) })
		if err != nil {
			return "", err
		}
		encoded = appendText(appendText(encoded, name), value)
	}
	return string(encoded), nil
}

// sized makes a call that returns the size that it needs when it is given no buffer.
func sized(call func([]byte) (int, error)) (string, error) {
	size, err := call(nil)
	if err != nil || size == 0 {
		return "", err
	}
	buffer := make([]byte, size)
	size, err = call(buffer)
	return string(buffer[:max(size, 0)]), err
}

// writeXattrs leaves out capabilities if only root may set them. They have no effect in a sandbox.
func writeXattrs(fd int, encoded string) error {
	var names, values []string
	for d := newDecoder([]byte(encoded)); d.more(); {
		names, values = append(names, d.text()), append(values, d.text())
	}
	// Backwards, because an access list may take away the right to set the user's attributes.
	for i, name := range slices.Backward(names) {
		if err := unix.Fsetxattr(fd, name, []byte(values[i]), 0); err != nil && name != capabilities {
			return fmt.Errorf("set the attribute %.100q: %w", name, err)
		}
	}
	return nil
}
