package agentbox_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/pngstrip"
)

// everyCall has one use of each of the guest's operations, by way of a desktop that has started.
var everyCall = map[string]func(context.Context, *agentbox.Runner, *agentbox.Desktop) error{
	"Run": func(ctx context.Context, r *agentbox.Runner, _ *agentbox.Desktop) error {
		return second(r.Run(ctx, agentbox.Command{Args: []string{"cat"}, Streams: agentbox.Streams{Stdin: strings.NewReader("input")}}))
	},
	"Processes": func(ctx context.Context, r *agentbox.Runner, _ *agentbox.Desktop) error {
		return second(r.Processes(ctx))
	},
	"GitStatus": func(ctx context.Context, r *agentbox.Runner, _ *agentbox.Desktop) error {
		return second(r.GitStatus(ctx))
	},
	"ReadFile": func(ctx context.Context, r *agentbox.Runner, _ *agentbox.Desktop) error {
		return second(r.ReadFile(ctx, "f"))
	},
	"WriteFile": func(ctx context.Context, r *agentbox.Runner, _ *agentbox.Desktop) error {
		return r.WriteFile(ctx, "f", make([]byte, 1<<20), 0o644)
	},
	"List": func(ctx context.Context, r *agentbox.Runner, _ *agentbox.Desktop) error {
		return second(r.List(ctx, "."))
	},
	"Pack": func(ctx context.Context, r *agentbox.Runner, _ *agentbox.Desktop) error {
		return r.Pack(ctx, ".", io.Discard)
	},
	"Watch": func(ctx context.Context, r *agentbox.Runner, _ *agentbox.Desktop) error {
		return second(r.Watch(ctx, ".", true))
	},
	"Act": func(ctx context.Context, _ *agentbox.Runner, d *agentbox.Desktop) error {
		return d.Act(ctx, action.Action{Type: action.Click})
	},
	"Screenshot": func(ctx context.Context, _ *agentbox.Runner, d *agentbox.Desktop) error {
		return second(d.Screenshot(ctx))
	},
}

func second[T any](_ T, err error) error { return err }

func silence(ctx context.Context, _ *wire.Call) error { <-ctx.Done(); return nil }

// answer returns a handler that sends these messages, and then goes on with rest.
func answer(rest wire.Handler, messages ...any) wire.Handler {
	return func(ctx context.Context, c *wire.Call) error {
		_ = c.Receive(nil)
		for _, message := range messages {
			_ = c.Send(message)
		}
		return rest(ctx, c)
	}
}

// mockOf returns a guest that starts a desktop, and leaves all else to handler.
func mockOf(handler wire.Handler) *testenv.Mock {
	return &testenv.Mock{Handlers: wire.Handlers{"": handler, wire.OpDesktop: answer(silence, wire.Screen{Width: 64, Height: 64})}}
}

func desktopOf(t *testing.T, r *agentbox.Runner) *agentbox.Desktop {
	desktop, err := r.Desktop(t.Context(), agentbox.DesktopOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return desktop
}

// leaseOf acquires the mock's guest. When the test ends, that lease must release.
func leaseOf(t *testing.T, mock *testenv.Mock, request agentbox.Request) (*agentbox.Lease, error) {
	request.Image.Base = agentbox.Scratch
	lease, err := testenv.Pool(t, agentbox.Config{Provider: mock}).Acquire(t.Context(), request)
	t.Cleanup(func() {
		if err == nil {
			ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
			defer cancel()
			if err := lease.Release(ctx); err != nil {
				t.Error("release:", err)
			}
		}
		if mock.Running.Load() != 0 {
			t.Error("the sandbox is left")
		}
	})
	return lease, err
}

func mustLease(t *testing.T, mock *testenv.Mock) *agentbox.Lease {
	lease, err := leaseOf(t, mock, agentbox.Request{})
	if err != nil {
		t.Fatal(err)
	}
	return lease
}

// deafen has the guest stop reading, and gives the host answers to queue.
func deafen(mock *testenv.Mock) {
	mock.Deaf.Store(true)
	for range 100 {
		_, _ = mock.Session.Load().Open(context.Background(), "unknown", nil)
	}
}

func TestASilentGuestHoldsNoCallPastItsContext(t *testing.T) {
	halfAFrame := func(ctx context.Context, c *wire.Call) error {
		_, _ = c.Conn().Write([]byte{2, 0, 0, 1, 0, '{'})
		return silence(ctx, c)
	}
	for name, call := range everyCall {
		for how, handler := range map[string]wire.Handler{"at once": silence, "within a frame": halfAFrame, "and deaf": silence} {
			t.Run(name+" "+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					mock, grace := mockOf(handler), 2*time.Second // to let go of keys
					r := mock.Lease(t).Runner()
					desktop := desktopOf(t, r)
					ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
					defer cancel()
					if how == "and deaf" {
						time.AfterFunc(time.Second, func() { deafen(mock) })
					}
					began := time.Now()
					time.AfterFunc(2*time.Hour, func() { mock.Session.Load().Close() })
					err := call(ctx, r, desktop)
					if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) > time.Hour+grace {
						t.Errorf("after %v: %v", time.Since(began), err)
					}
				})
			})
		}
	}
}

func TestACommandsTimeoutHoldsWhateverTheGuestDoes(t *testing.T) {
	for name, handler := range map[string]wire.Handler{"it never starts": silence, "it never ends": answer(silence, wire.Process{})} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute+11*time.Second)
				defer cancel()
				_, err := mockOf(handler).Lease(t).Runner().Run(ctx, agentbox.Command{Args: []string{"true"}, Timeout: time.Minute})
				if !errors.Is(err, agentbox.ErrTimeout) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestASilentHandshakeLeavesNoSandbox(t *testing.T) {
	for _, op := range []wire.Op{wire.OpHello, wire.OpNetwork} {
		mock := &testenv.Mock{Handlers: wire.Handlers{op: silence}}
		if _, err := leaseOf(t, mock, agentbox.Request{Duration: 300 * time.Millisecond}); !errors.Is(err, agentbox.ErrExpired) {
			t.Errorf("silence at %s: %v", op, err)
		}
	}
}

func TestReleaseEndsEveryCallToAGuestThatHasStoppedReading(t *testing.T) {
	asked := make(chan struct{}, 100)
	mock := mockOf(func(ctx context.Context, c *wire.Call) error { asked <- struct{}{}; return silence(ctx, c) })
	lease := mustLease(t, mock)
	var calls sync.WaitGroup
	desktop := desktopOf(t, lease.Runner())
	fails := func(name string, call func() error) {
		calls.Go(func() {
			if err := call(); !errors.Is(err, agentbox.ErrClosed) && !errors.Is(err, agentbox.ErrReleased) {
				t.Errorf("%s: %v", name, err)
			}
		})
		<-asked
	}
	fails("Renew", func() error { return lease.Renew(t.Context(), time.Hour) })
	for name, call := range everyCall {
		fails(name, func() error { return call(t.Context(), lease.Runner(), desktop) })
	}
	deafen(mock)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := lease.Release(ctx); err != nil {
		t.Error(err)
	}
	calls.Wait()
}

func TestAnOversizedFrameEndsOnlyItsCall(t *testing.T) {
	r := mustLease(t, mockOf(func(ctx context.Context, c *wire.Call) error {
		_, _ = c.Conn().Write(binary.BigEndian.AppendUint32([]byte{2}, 1<<32-1))
		_, _ = io.Copy(io.Discard, c.Conn())
		return nil
	})).Runner()
	for name, call := range everyCall {
		if err := call(t.Context(), r, desktopOf(t, r)); err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc) >> 20
}

func TestAnEndlessAnswerTakesBoundedMemory(t *testing.T) {
	mebibyte := make([]byte, 1<<20)
	frames := func(kind wire.Kind) func(*wire.Call) error {
		return func(c *wire.Call) error { return c.WriteFrame(kind, mebibyte) }
	}
	links := []wire.FileInfo{{Name: "link", Link: strings.Repeat("a", 1<<20)}}
	var view wire.View
	for i := range pngstrip.Count(64) {
		view.Strips = append(view.Strips, wire.Strip{Index: i, Size: pngstrip.MaxSize(64)})
	}
	for _, test := range []struct {
		call       string
		first      []any
		more       func(*wire.Call) error // sends about a mebibyte
		sent, heap int                    // MiB, after which the caller gives up; and that the host may hold
		want       string
	}{
		{"Run", []any{wire.Process{}}, frames(wire.Stdout), 96, 40, "context canceled"},
		{"Run", []any{wire.Process{}}, frames(wire.Stderr), 96, 40, "context canceled"},
		{"GitStatus", []any{wire.Process{}}, frames(wire.Stdout), 96, 200, "over the limit"},
		{"Pack", nil, frames(wire.Data), 96, 40, "context canceled"},
		{"Screenshot", []any{view}, frames(wire.Data), 96, 40, "<nil>"},
		{"ReadFile", []any{wire.FileInfo{Size: 1}}, frames(wire.Data), 320, 800, "over the limit of 256 MiB"},
		{"List", nil, func(c *wire.Call) error { return c.Send(links) }, 96, 110, "over the limit"},
	} {
		t.Run(test.call, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			before, grown := heap(), make(chan int, 1)
			mock := mockOf(answer(func(_ context.Context, c *wire.Call) error {
				if c.Op == wire.OpInput || c.Op == wire.OpKill {
					return nil
				}
				most := 0
				for sent := 1; test.more(c) == nil; sent++ {
					if sent%32 == 0 {
						most = max(most, heap()-before)
					}
					if sent == test.sent {
						cancel()
					}
				}
				grown <- most
				return nil
			}, test.first...))
			r := mustLease(t, mock).Runner()
			if err := everyCall[test.call](ctx, r, desktopOf(t, r)); !strings.Contains(fmt.Sprint(err), test.want) {
				t.Errorf("got %v, want %s", err, test.want)
			}
			if most := <-grown; most > test.heap {
				t.Errorf("the heap grew by %d MiB", most)
			}
		})
	}
}

func TestAFloodOfConnectionsTakesBoundedMemory(t *testing.T) {
	mock := &testenv.Mock{}
	mustLease(t, mock)
	guest, before, goroutines := mock.Session.Load(), heap(), runtime.NumGoroutine()
	var calls []*wire.Call
	for range 10_000 {
		c, err := guest.Open(t.Context(), wire.OpOutbound, wire.Endpoint{})
		if err != nil {
			continue
		}
		_, _ = c.Conn().Write([]byte("GET http://site.test/ HTTP/1.1\r\nNever-Ends: "))
		calls = append(calls, c)
	}
	if grown, more := heap()-before, runtime.NumGoroutine()-goroutines; grown > 100 || more > 4200 || more < 1000 {
		t.Errorf("the heap grew by %d MiB, with %d goroutines", grown, more)
	}
	for _, c := range calls {
		c.Close()
	}
	var reply wire.Lookup
	for began := time.Now(); reply.Refusal == ""; { // until the host has seen them end
		if err := guest.Do(t.Context(), wire.OpLookup, wire.Endpoint{Host: "site.test"}, &reply); time.Since(began) > time.Minute {
			t.Fatal("afterwards, a lookup gives", err)
		}
	}
}
