//go:build linux

package sudo

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// atTerminal reports whether the shim has a terminal to itself. In a pipeline or in the
// background it has not, and nor while another program has put the terminal in raw mode.
func atTerminal() bool {
	settings, err := unix.IoctlGetTermios(0, unix.TCGETS)
	return err == nil && settings.Lflag&unix.ICANON != 0 && inForeground(0) && inForeground(1)
}

func inForeground(fd int) bool {
	group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// A relay joins the shim's terminal to a new one. The command needs its own for job control
// and /dev/tty, since it is in another session.
type relay struct {
	master, slave *os.File
	masterFD      int
	settings      *unix.Termios // of the shim's terminal, to be restored
	copied        chan struct{}
}

func startRelay() (r *relay, err error) {
	r = &relay{copied: make(chan struct{})}
	if r.settings, err = unix.IoctlGetTermios(0, unix.TCGETS); err != nil {
		return nil, err
	}
	if err := r.open(); err != nil {
		return nil, err
	}
	if err := unix.IoctlSetTermios(r.masterFD, unix.TCSETS, r.settings); err != nil {
		return nil, err
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	r.resize()
	raw := *r.settings
	raw.Iflag &^= unix.ICRNL | unix.INLCR | unix.IGNCR | unix.IXON | unix.ISTRIP
	raw.Oflag &^= unix.OPOST
	raw.Lflag &^= unix.ICANON | unix.ECHO | unix.ECHONL | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	if err := unix.IoctlSetTermios(0, unix.TCSETS, &raw); err != nil {
		return nil, err
	}
	// The first two end with the shim.
	go func() {
		for range resized {
			r.resize()
		}
	}()
	go func() { _, _ = io.Copy(struct{ io.Writer }{r.master}, struct{ io.Reader }{os.Stdin}) }()
	go func() {
		defer close(r.copied)
		_, _ = io.Copy(struct{ io.Writer }{os.Stdout}, struct{ io.Reader }{r.master})
	}()
	return r, nil
}

func (r *relay) open() (err error) {
	if r.masterFD, err = unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	r.master = os.NewFile(uintptr(r.masterFD), "terminal")
	if err := unix.IoctlSetPointerInt(r.masterFD, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	number, err := unix.IoctlGetUint32(r.masterFD, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	r.slave, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	return err
}

func (r *relay) resize() {
	if size, err := unix.IoctlGetWinsize(0, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(r.masterFD, unix.TIOCSWINSZ, size) // fails only for what is no terminal
	}
}

// streams returns the command's.
func (r *relay) streams() []*os.File {
	if inForeground(2) {
		return []*os.File{r.slave, r.slave, r.slave}
	}
	return []*os.File{r.slave, r.slave, os.Stderr}
}

// finish passes on the output that is left, without waiting for a process that holds the terminal open.
func (r *relay) finish() {
	const maxBuffered = 1 << 20
	_ = r.master.SetReadDeadline(time.Unix(1, 0))
	<-r.copied
	buffer := make([]byte, 4096)
	for left := maxBuffered; left > 0; {
		n, err := unix.Read(r.masterFD, buffer)
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			break
		}
		n = max(n, 0)
		_, _ = os.Stdout.Write(buffer[:n])
		left -= n
	}
	_ = unix.IoctlSetTermios(0, unix.TCSETS, r.settings) // fails only if the terminal has gone
}
