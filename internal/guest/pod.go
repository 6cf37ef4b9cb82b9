//go:build linux

package guest

import (
	"bytes"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/agentbox/agentbox/internal/guest/network"
	"github.com/agentbox/agentbox/internal/guest/setup/container"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// podSocket is where a pod's guest receives streams. It cannot use its own standard output,
// which the node would write to its log. So the host runs `join` in the same container, which
// passes its standard input and output here.
const podSocket = "@agentbox-guest"

// runPod is the guest as the first process of a pod's container.
func runPod() error {
	protectFromOOM()
	first, later, err := awaitHost()
	if err != nil {
		return err
	}
	err = runContained(first, later, func() error {
		if err := network.Disconnect(); err != nil {
			return fmt.Errorf("%s: %w", guestconfig.StillConnected, err)
		}
		return nil
	})
	if err != nil {
		awaitHangUp(first)
	}
	return err
}

// protectFromOOM lowers the guest's OOM score. The kubelet sets it nearly as high as the
// workload's, unless all the pod's requests equal its limits. Most runtimes forbid lowering
// it, so a failure is ignored.
func protectFromOOM() {
	const path = "/proc/self/oom_score_adj"
	if score, err := os.ReadFile(path); err == nil && !bytes.HasPrefix(score, []byte("-")) {
		_ = os.WriteFile(path, []byte("0"), 0)
	}
}

// runFill unpacks the contents of a pod's mounts into their volume.
func runFill() error {
	stream, _, err := awaitHost()
	if err != nil {
		return err
	}
	defer awaitHangUp(stream)
	volume, err := os.OpenRoot(guestconfig.FillDir)
	if err == nil {
		defer volume.Close()
		err = archive.Unpack(volume, stream)
	}
	return sendResult(stream, err)
}

// awaitHangUp waits for the host to close the stream, so that the last reply reaches it.
func awaitHangUp(stream io.ReadCloser) {
	defer time.AfterFunc(10*time.Second, func() { stream.Close() }).Stop()
	_, _ = io.Copy(io.Discard, stream)
}

// awaitHost returns the first stream that joins, and a channel of the later ones.
func awaitHost() (first io.ReadWriteCloser, later chan io.ReadWriteCloser, err error) {
	key := os.Getenv(guestconfig.KeyVariable)
	if key == "" {
		return nil, nil, errors.New("not started by the Kubernetes provider")
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: podSocket})
	if err != nil {
		return nil, nil, err
	}
	later = make(chan io.ReadWriteCloser)
	go func() { // for as long as the process lives
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				time.Sleep(100 * time.Millisecond) // out of file descriptors, which is temporary
			} else if stream := admit(conn, key); stream != nil {
				later <- stream
			} else {
				conn.Close()
			}
		}
	}()
	select {
	case first = <-later:
		return first, later, nil
	case <-time.After(helloTimeout):
		return nil, nil, errors.New("no host came")
	}
}

// admit returns the stream that is passed over conn, or nil. The workload can connect too, so
// nothing else is read until the key has matched.
func admit(conn *net.UnixConn, key string) io.ReadWriteCloser {
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	shown := make([]byte, len(key))
	if _, err := io.ReadFull(conn, shown); err != nil || subtle.ConstantTimeCompare(shown, []byte(key)) != 1 {
		return nil
	}
	files, err := unixsock.Receive(conn, new(struct{}), 2)
	if err != nil || len(files) != 2 || sendResult(files[1], nil) != nil {
		unixsock.Close(files)
		return nil
	}
	return joinedStream{files[0], files[1], conn}
}

// A joinedStream is the input and output of a `join` process, which exits when this is closed.
type joinedStream struct {
	io.ReadCloser
	io.WriteCloser
	conn io.Closer
}

func (j joinedStream) Close() error {
	return errors.Join(j.ReadCloser.Close(), j.WriteCloser.Close(), j.conn.Close())
}

// join gives its standard input and output to the container's guest.
func join() error {
	protectFromOOM()
	if err := container.TakeGuestID(); err != nil && os.Geteuid() == 0 {
		return err
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: podSocket})
	if err != nil {
		return err
	}
	defer conn.Close()
	ends := []*os.File{pollable(0), pollable(1)}
	defer unixsock.Close(ends)
	if _, err := io.WriteString(conn, os.Getenv(guestconfig.KeyVariable)); err != nil {
		return err
	}
	if err := unixsock.Send(conn, struct{}{}, ends); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}
