//go:build linux

package disk

import (
	"crypto/rand"
	"os"

	"golang.org/x/sys/unix"
)

const ballastBytes, ballastFiles = 4 << 20, 64

// A ballast holds back some bytes and inodes of a disk that is nearly full. If a
// writer fills the rest between two looks, they are still there for agentbox's
// own records. Its files have no names, so they go with the guest.
type ballast struct {
	dir                *os.File
	files              []int
	hasBytes, hasFiles bool
}

// take holds back what v is running out of, and reports whether that was anything new.
// It leaves an eighth of what is free, for the sandbox to boot with.
func (b *ballast) take(v *volume) bool {
	held := len(b.files)
	if !b.hasBytes && v.bytes.low > 0 && v.bytes.free < maxLowBytes {
		if b.hasBytes = true; b.addFile() {
			_ = unix.Fallocate(b.files[held], 0, 0, min(ballastBytes, v.bytes.free/8*7)) // not every file system can
		}
	}
	if !b.hasFiles && v.files.low > 0 && v.files.free < maxLowFiles/8 {
		b.hasFiles = true
		for range min(ballastFiles, v.files.free/2) {
			b.addFile()
		}
	}
	return len(b.files) > held
}

func (b *ballast) addFile() bool {
	name := ".ballast-" + rand.Text()
	file, err := unix.Openat(int(b.dir.Fd()), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	_ = unix.Unlinkat(int(b.dir.Fd()), name, 0)
	b.files = append(b.files, file)
	return true
}

func (b *ballast) release() {
	for _, file := range b.files {
		unix.Close(file)
	}
	b.files = nil
}
