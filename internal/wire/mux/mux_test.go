package mux

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const streams = 1000

// bubble runs test on both ends of a session, under synctest, so that a hang shows as a
// deadlock.
func bubble(t *testing.T, test func(near, far *Session)) {
	synctest.Test(t, func(*testing.T) {
		a, b := net.Pipe()
		near, far := Start(a, true, streams), Start(b, false, streams)
		defer near.Close()
		defer far.Close()
		test(near, far)
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func connect(near, far *Session) (opened, accepted *Stream) {
	opened = must(near.Open())
	must(opened.Write([]byte{0}))
	accepted = must(far.Accept())
	must(accepted.Read(make([]byte, 1)))
	return opened, accepted
}

func lent(s *Session) int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lent[0] + s.lent[1]
}

// fill writes until the stream has stalled, and returns how much it took.
func fill(t *Stream) int {
	_ = t.SetWriteDeadline(time.Now().Add(time.Second))
	defer t.SetWriteDeadline(time.Time{}) //nolint:errcheck // it cannot fail
	n, _ := t.Write(plenty[:])
	return n
}

var plenty [2 * maxWindow]byte

// widen has the window grow as far as it will, and leaves it unused.
func widen(from, to *Stream) {
	for range 6 {
		must(io.CopyN(io.Discard, to, int64(fill(from))))
		synctest.Wait()
	}
}

func TestEveryStreamsBytesArriveInOrder(t *testing.T) {
	content := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	bubble(t, func(near, far *Session) {
		var all sync.WaitGroup
		for i := range uint64(200) {
			opened, accepted := connect(near, far)
			r := rand.New(rand.NewPCG(i, 0))
			sent := content[i:][:r.IntN(1<<r.IntN(22))]
			all.Go(func() {
				defer accepted.Close()
				must(io.CopyBuffer(accepted, accepted, make([]byte, 100+i*i)))
			})
			all.Go(func() {
				for rest := sent; len(rest) > 0; time.Sleep(time.Duration(r.IntN(2)) * recallEvery) {
					rest = rest[must(opened.Write(rest[:min(len(rest), r.IntN(1<<r.IntN(21)))])):]
				}
				_ = opened.CloseWrite()
			})
			all.Go(func() {
				defer opened.Close()
				if got, err := io.ReadAll(opened); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("sent %d bytes, and got %d: %v", len(sent), len(got), err)
				}
			})
		}
		all.Wait()
		if left := lent(near) + lent(far); left != 0 || len(near.streams)+len(far.streams) != 0 {
			t.Errorf("%d bytes are still lent, to %d and %d streams", left, len(near.streams), len(far.streams))
		}
	})
}

func TestOnlyAStreamThatWasClosedReadsAsWhole(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(*Stream)
		text string
		err  error
	}{
		"closed":                   {func(s *Stream) { s.Close() }, "text", nil},
		"closed, like its session": {func(s *Stream) { s.Close(); synctest.Wait(); s.session.Close() }, "text", nil},
		"reset":                    {(*Stream).Reset, "", ErrReset},
		"its session is closed":    {func(s *Stream) { s.session.Close() }, "", ErrClosed},
	} {
		bubble(t, func(near, far *Session) {
			opened, accepted := connect(near, far)
			must(io.WriteString(opened, "text"))
			test.end(opened)
			synctest.Wait()
			if got, err := io.ReadAll(accepted); string(got) != test.text || !errors.Is(err, test.err) {
				t.Errorf("%s: read %q, %v", name, got, err)
			}
			if _, err := accepted.Write([]byte{0}); err == nil {
				t.Errorf("%s: it can still be written to", name)
			}
		})
	}
}

func TestADeadlineEndsAWaitButNotTheStream(t *testing.T) {
	bubble(t, func(near, far *Session) {
		opened, accepted := connect(near, far)
		_ = accepted.SetDeadline(time.Now().Add(time.Hour))
		if _, err := accepted.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		_ = accepted.SetDeadline(time.Time{})
		written := fill(opened)
		opened.Close()
		if got := must(io.ReadAll(accepted)); len(got) != written || written == 0 {
			t.Errorf("wrote %d bytes and read %d", written, len(got))
		}
	})
}

func TestStalledStreamsHoldNoMoreThanTheirWindows(t *testing.T) {
	bubble(t, func(near, far *Session) {
		var held []int
		total := 0
		for range 100 {
			opened, accepted := connect(near, far)
			widen(opened, accepted)
			held = append(held, fill(opened))
			total += held[len(held)-1]
		}
		if held[0] != maxWindow || total > MaxLent+100*MinWindow {
			t.Errorf("they hold %d bytes: %v", total, held)
		}
		opened, accepted := connect(far, near)
		if widen(accepted, opened); fill(accepted) != maxWindow {
			t.Error("they have slowed down a stream of the other end's")
		}
	})
}

func TestIdleStreamsGiveTheirWindowsBack(t *testing.T) {
	bubble(t, func(near, far *Session) {
		for range 40 {
			widen(connect(near, far))
		}
		opened, accepted := connect(near, far)
		if widen(opened, accepted); fill(opened) != maxWindow {
			t.Errorf("a new stream's window is %d bytes", accepted.window)
		}
	})
}

func TestAStreamCountsUntilThisEndGivesItUp(t *testing.T) {
	bubble(t, func(near, far *Session) {
		var last *Stream
		for range streams {
			var opened *Stream
			opened, last = connect(near, far)
			opened.Reset()
		}
		extra := must(near.Open())
		must(extra.Write([]byte{0}))
		if _, err := extra.Read(make([]byte, 1)); !errors.Is(err, ErrReset) {
			t.Errorf("one too many gave %v", err)
		}
		last.Reset()
		connect(near, far)
	})
}
