// Package supervisor keeps a named sandbox running. Each has a process of its
// own, which holds the lease and the gateway and shares them on a Unix socket;
// there is no daemon in common.
package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
)

// ErrStoppedEarly means that [Stop] ended a boot.
var ErrStoppedEarly = errors.New("the sandbox was stopped while it was starting")

// What a supervisor inherits. Its stdin has one JSON order, and ends when its starter
// gives up. Its stdout takes one JSON outcome. Until then its stderr is the starter's to show.
const (
	lockFD   = 3 // held for as long as it lives, with its pid inside
	clientFD = 4 // the starter's connection
)

// lastWordTimeout is how long a client that is suspended may delay a supervisor's end.
const lastWordTimeout = time.Second

// A Stay is a client's first byte.
type Stay byte

const (
	// WhileUsed lets the sandbox stop when its last client has left.
	WhileUsed Stay = 'u'
	// UntilStopped keeps it running until it is stopped or its lease expires.
	UntilStopped Stay = 's'
)

type outcome struct {
	Error  string   `json:"error,omitempty"`
	Hints  []string `json:"hints,omitempty"`
	Status int      `json:"status,omitempty"`
	Result any      `json:"result,omitempty"`
}

// Booted is a sandbox that is ready to be shared.
type Booted struct {
	Lease *agentbox.Lease
	// Release ends the lease and all that goes with it. The last client to leave waits for that.
	Release func(context.Context) error
	// OnUse, unless it is nil, is called before each client is served, and its result afterwards.
	OnUse func() (done func())
	// Result goes to the starter, also with an error.
	Result any
	// OnJoin is called when the starter joins or gives up, before anyone is served.
	OnJoin func()
}

// Serve is the supervisor's process. It boots the sandbox, and returns when that has stopped.
func Serve[Order any](ctx context.Context, dir string, boot func(context.Context, Order) (Booted, error)) error {
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(clientFD)
	if _, err := syscall.Pwrite(lockFD, []byte(strconv.Itoa(os.Getpid())), 0); err != nil {
		return errors.New("this command is started by agentbox itself")
	}
	starter, err := unixsock.Conn(clientFD)
	if err != nil {
		return err
	}
	booted, listener, err := start(ctx, dir, boot)
	if err != nil && ctx.Err() != nil {
		err = ErrStoppedEarly
	}
	lease, report := booted.Lease, outcome{Hints: fault.Hints(err), Result: booted.Result}
	if err != nil {
		report.Error, report.Status = err.Error(), fault.Status(err)
	}
	leaveStderr(filepath.Join(dir, logFile))
	_ = json.NewEncoder(os.Stdout).Encode(report) // if the starter has gone, so has its connection
	if err != nil {
		return fault.Exit(report.Status, nil)
	}
	debug.FreeOSMemory() // it may now be idle for hours

	// Sharing outlasts a stop for a moment, so that the clients are told why the sandbox has ended.
	sharing, endSharing := context.WithCancel(context.WithoutCancel(ctx))
	defer endSharing()
	s := &server{lease: lease, onUse: booted.OnUse}
	s.release = sync.OnceValue(func() error { return booted.Release(context.WithoutCancel(ctx)) })
	joined := make(chan struct{})
	s.admit(sharing, starter, func() {
		booted.OnJoin()
		close(joined)
	})
	go func() {
		<-joined
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			s.admit(sharing, conn, func() {})
		}
	}()
	select {
	case <-lease.Done():
	case <-ctx.Done():
	}
	logStopReason(lease.Err())
	listener.Close()
	err = s.release()
	time.AfterFunc(lastWordTimeout, endSharing)
	s.close()
	return err
}

// leaveStderr moves stderr to the log. The starter waits for it to end, so it is
// let go of even where there can be no log, as on a full disk.
func leaveStderr(path string) {
	log, err := os.Create(path)
	if err != nil {
		log, err = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	}
	if err == nil {
		_ = unix.Dup2(int(log.Fd()), 2)
		log.Close()
	}
}

func start[Order any](ctx context.Context, dir string, boot func(context.Context, Order) (Booted, error)) (Booted, unixsock.Listener, error) {
	var order Order
	if err := json.NewDecoder(os.Stdin).Decode(&order); err != nil {
		return Booted{}, unixsock.Listener{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	booted, err := boot(ctx, order)
	if err != nil {
		return booted, unixsock.Listener{}, err
	}
	listener, err := unixsock.Listen(socketPath(dir))
	return booted, listener, err
}

// A server counts the clients of a lease.
type server struct {
	lease   *agentbox.Lease
	release func() error
	onUse   func() (done func())
	serving sync.WaitGroup

	mu      sync.Mutex
	clients int
	pinned  bool // some client asked for UntilStopped
	closed  bool
}

// admit serves a client. It calls arrived once that has spoken or left.
func (s *server) admit(ctx context.Context, conn *net.UnixConn, arrived func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		conn.Close()
		return
	}
	s.clients++
	s.serving.Go(func() {
		// The connection is closed last, which tells a client that is leaving
		// that the sandbox has stopped, if it was going to.
		defer conn.Close()
		defer s.leave()
		if s.onUse != nil {
			defer s.onUse()()
		}
		var stay [1]byte
		_, err := conn.Read(stay[:])
		if arrived(); err != nil {
			return
		}
		s.mu.Lock()
		s.pinned = s.pinned || Stay(stay[0]) == UntilStopped
		s.mu.Unlock()
		s.lease.Share(ctx, halfConn{conn, conn.CloseRead})
	})
}

func (s *server) leave() {
	s.mu.Lock()
	s.clients--
	last := s.clients == 0 && !s.pinned
	s.closed = s.closed || last
	s.mu.Unlock()
	if last {
		_ = s.release() // Serve reports a failure
	}
}

func (s *server) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.serving.Wait()
}

// A halfConn is a connection that Close closes in one direction only.
type halfConn struct {
	io.ReadWriter
	close func() error
}

func (c halfConn) Close() error { return c.close() }
