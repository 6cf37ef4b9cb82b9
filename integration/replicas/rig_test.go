//go:build integration

package replicas

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/testenv/engines"
)

// A replica is a process of agentbox, with a cable of its own to the database.
type replica struct {
	address string
	cable   sync.RWMutex // while it is locked, nothing gets through

	t   *testing.T
	cmd *exec.Cmd
}

// start runs agentbox until the test ends. It does not wait for it to listen.
func start(t *testing.T, d *engines.Database, home string, args ...string) *replica {
	r := &replica{address: meshtest.Reserve(t), t: t}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { socket.Close() })
	go r.carry(socket, d.Socket)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	url := "postgres://agentbox:" + d.Password + "@" + socket.Addr().String() + "/postgres?sslmode=disable"
	r.cmd = exec.Command(testenv.Program(t, "cmd/agentbox"), append(args, "--listen", r.address, "--database", url)...)
	r.cmd.Env, r.cmd.Stdout, r.cmd.Stderr = append(os.Environ(), "AGENTBOX_HOME="+home, "AGENTBOX_TOKEN="+token), log, log
	check(t, r.cmd.Start())
	t.Cleanup(func() {
		_, _ = r.cmd.Process.Signal(syscall.SIGCONT), r.cmd.Process.Signal(syscall.SIGTERM) // it may be dead already
		defer time.AfterFunc(10*time.Second, func() { _ = r.cmd.Process.Kill() }).Stop()
		_, _ = r.cmd.Wait(), log.Close()
		written, _ := os.ReadFile(log.Name())
		if strings.Contains(string(written), d.Password) {
			t.Error("the database's password is in a log")
		}
		if t.Failed() {
			t.Logf("%s wrote:\n%s", r.address, written[max(0, len(written)-2000):])
		}
	})
	return r
}

func (r *replica) await() {
	r.t.Helper()
	eventually(r.t, "a replica to listen", func() bool {
		conn, err := net.Dial("tcp", r.address)
		return err == nil && conn.Close() == nil
	})
}

func (r *replica) signal(s syscall.Signal) { check(r.t, r.cmd.Process.Signal(s)) }

// cutOff silences the cable, as a failed network would.
func (r *replica) cutOff() (mend func()) {
	r.cable.Lock()
	mend = sync.OnceFunc(r.cable.Unlock)
	r.t.Cleanup(mend)
	return mend
}

func (r *replica) carry(socket net.Listener, database string) {
	pass := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(gate{to, &r.cable}, from) // either end may die
	}
	for {
		near, err := socket.Accept()
		if err != nil {
			return
		}
		if far, err := net.Dial("unix", database); err != nil {
			near.Close()
		} else {
			go pass(near, far)
			go pass(far, near)
		}
	}
}

type gate struct {
	io.Writer
	shut *sync.RWMutex
}

func (g gate) Write(p []byte) (int, error) {
	g.shut.RLock()
	defer g.shut.RUnlock()
	return g.Writer.Write(p)
}

// A load is work that is repeated until it is stopped.
type load struct {
	stop func()

	t    *testing.T
	done atomic.Int64
}

func repeat(t *testing.T, workers int, rest time.Duration, work func(context.Context) (ok bool)) *load {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	l := &load{t: t, stop: func() { cancel(); running.Wait() }}
	for range workers {
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(rest) {
				if work(t.Context()) {
					l.done.Add(1)
				}
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

// goesOn waits for work that began after it was called to succeed.
func (l *load) goesOn(when string) {
	l.t.Helper()
	enough := l.done.Load() + 5
	eventually(l.t, "work to succeed "+when, func() bool { return l.done.Load() >= enough })
}
