package apt

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Data returns the tar stream of the files in a .deb.
func Data(deb io.Reader) (io.ReadCloser, error) {
	const magic = "!<arch>\n"
	var header [60]byte // of a member: its name is in bytes 0 to 16, and its size in 48 to 58
	if _, err := io.ReadFull(deb, header[:len(magic)]); err != nil || string(header[:len(magic)]) != magic {
		return nil, errors.New("read .deb: not an ar archive")
	}
	for {
		if _, err := io.ReadFull(deb, header[:]); err != nil {
			return nil, fmt.Errorf("read .deb: no data.tar: %w", err)
		}
		size, err := strconv.ParseUint(strings.TrimSpace(string(header[48:58])), 10, 63)
		if err != nil {
			return nil, fmt.Errorf("read .deb: %w", err)
		}
		if strings.HasPrefix(string(header[:16]), "data.tar") {
			return decompress(io.LimitReader(deb, int64(size)))
		}
		if _, err := io.CopyN(io.Discard, deb, int64(size+size%2)); err != nil {
			return nil, fmt.Errorf("read .deb: %w", err)
		}
	}
}
