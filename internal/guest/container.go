//go:build linux

package guest

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/setup/container"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// runContainer is the guest as a container's first process. Its stream is its
// standard input and output.
func runContainer() error {
	return runContained(standardStreams{pollable(0), pollable(1)}, make(chan io.ReadWriteCloser), func() error { return nil })
}

// runContained reads its config from the first stream, runs prepare, and then
// serves that stream and the later ones.
func runContained(first io.ReadWriteCloser, later chan io.ReadWriteCloser, prepare func() error) error {
	if os.Getpid() != 1 {
		return errors.New("not started as a container's first process")
	}
	var config guestconfig.Container
	if err := guestconfig.ReadLine(first, &config); err != nil {
		return err
	}
	if err := prepare(); err != nil {
		return sendResult(first, err)
	}
	var g *guest
	place, err := container.Build(&config)
	if err == nil {
		g, err = newGuest(place)
	}
	if err := sendResult(first, err); err != nil {
		return err
	}
	go func() { later <- first }()
	g.serve(later, nil)
	return nil
}

// sendResult tells the host whether a step failed, and returns its error.
func sendResult(stream io.Writer, err error) error {
	if err != nil {
		sendErr := guestconfig.WriteLine(stream, err.Error())
		return errors.Join(err, sendErr)
	}
	return guestconfig.WriteLine(stream, "")
}

type standardStreams struct {
	io.ReadCloser
	io.Writer
}

// pollable opens a descriptor so that closing it ends a read that is waiting.
func pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true) // fails only for a bad descriptor, as its first use will
	return os.NewFile(uintptr(fd), "stream")
}
