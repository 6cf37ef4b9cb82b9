// Package hosted is what the providers that rent a machine share: the program
// that runs on that machine, and the provider that talks to it.
//
// The program is agentbox itself, which runs the local provider there. So the
// workload is confined by the very code that confines it at home, and the guest
// needs no HTTP stack.
package hosted

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
)

const (
	// Port is where a machine listens.
	Port = 7070

	version   = 1
	linger    = 30 * time.Second
	chunkSize = 256 << 10 // vendors' proxies bound a message
)

// An order is the first message on a machine's WebSocket. With a Spec, the
// machine says which blobs it lacks, and receives them and then the mounts.
// After its answer, the socket carries the guest's stream.
type order struct {
	Version int
	Spec    *agentbox.Spec // nil to reconnect; it names no path of the host
	Blobs   []string       // digests: the guest's, then the layers'
}

type answer struct {
	Missing    []int // indexes of Blobs
	Limits     agentbox.Limits
	NotApplied map[string]string

	Error         string
	Hints         []string
	Unenforceable bool
}

func refusal(err error) answer {
	return answer{Error: err.Error(), Hints: fault.Hints(err), Unenforceable: errors.Is(err, agentbox.ErrUnenforceable)}
}

func (a answer) err() error {
	if a.Error == "" {
		return nil
	}
	err := errors.New("on the rented machine: " + fault.Printable(a.Error))
	if a.Unenforceable {
		err = fault.Input(unenforceable{err})
	}
	for _, hint := range a.Hints {
		err = fault.Hint(err, fault.Printable(hint))
	}
	return err
}

type unenforceable struct{ error }

func (unenforceable) Is(target error) bool { return target == agentbox.ErrUnenforceable }

// Digest returns what a machine is told of its key: enough to check it, and no more.
func Digest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// A file travels as binary messages, and a text message ends it.
type fileWriter struct {
	ctx    context.Context
	socket *websocket.Conn
}

func (w fileWriter) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		chunk := p[n:min(len(p), n+chunkSize)]
		if err = w.socket.Write(w.ctx, websocket.MessageBinary, chunk); err == nil {
			n += len(chunk)
		}
	}
	return n, err
}

func (w fileWriter) Close() error { return w.socket.Write(w.ctx, websocket.MessageText, []byte("end")) }

func receiveFile(ctx context.Context, socket *websocket.Conn, w io.Writer) error {
	for {
		kind, chunk, err := socket.Read(ctx)
		if err != nil || kind == websocket.MessageText {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
}

// A stream is a socket as bytes. Closing it waits for no peer.
type stream struct {
	io.ReadWriter
	socket *websocket.Conn
	closed func()
}

func newStream(socket *websocket.Conn, closed func()) stream {
	return stream{websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket, closed}
}

func (s stream) Close() error {
	s.closed()
	return s.socket.CloseNow()
}
