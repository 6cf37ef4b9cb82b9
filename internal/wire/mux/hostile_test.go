package mux

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
)

func frame(kind byte, id uint32, count int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{kind}, id), uint32(count))
}

func data(id uint32, size int) []byte {
	return append(frame(kindData, id, size), make([]byte, size)...)
}

// deafPeer runs test on a session whose peer reads nothing. send reports whether the session
// has survived what that peer sent.
func deafPeer(t *testing.T, test func(s *Session, send func(...[]byte) bool)) {
	synctest.Test(t, func(*testing.T) {
		near, far := net.Pipe()
		s := Start(near, true, streams)
		defer s.Close()
		test(s, func(frames ...[]byte) bool {
			_, _ = far.Write(slices.Concat(frames...))
			synctest.Wait()
			select {
			case <-s.Done():
				return false
			default:
				return true
			}
		})
	})
}

func TestAPeerThatOverstepsLosesItsSession(t *testing.T) {
	for name, test := range map[string]struct{ allowed, more []byte }{
		"past the window":         {data(2, MinWindow), data(2, 1)},
		"past a yielded window":   {append(frame(kindYield, 2, 10), data(2, MinWindow-10)...), data(2, 1)},
		"past the end":            {frame(kindEnd, 2, 0), data(2, 1)},
		"yielding what it lacks":  {frame(kindYield, 2, MinWindow), frame(kindYield, 2, 1)},
		"granting without end":    {frame(kindGrant, 2, maxWindow), frame(kindGrant, 2, 1)},
		"an oversized frame":      {data(4, maxWindow), frame(kindData, 4, maxWindow+1)},
		"opening one twice":       {frame(kindOpen, 4, 0), frame(kindOpen, 4, 0)},
		"opening one of this end": {frame(kindOpen, 4, 0), frame(kindOpen, 5, 0)},
		"an unknown frame":        {frame(kindRecall, 0, 0), frame(kindYield+1, 2, 0)},
		"asking for more refusals than it reads": {
			opens(4, streams+maxBacklog/headerSize/2), opens(1<<30, 2*maxBacklog/headerSize),
		},
	} {
		deafPeer(t, func(_ *Session, send func(...[]byte) bool) {
			if !send(frame(kindOpen, 2, 0), test.allowed) {
				t.Errorf("%s: the session ended too soon", name)
			} else if send(test.more) {
				t.Errorf("%s: the session goes on", name)
			}
		})
	}
}

func opens(first uint32, n int) (frames []byte) {
	for i := range uint32(n) {
		frames = append(frames, frame(kindOpen, first+2*i, 0)...)
	}
	return frames
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSmallFramesTakeNoMoreThanTheirBytes(t *testing.T) {
	const n = 200
	deafPeer(t, func(s *Session, send func(...[]byte) bool) {
		before := heap()
		for id := uint32(2); id <= 2*n; id += 2 {
			if !send(frame(kindOpen, id, 0), bytes.Repeat(data(id, 1), MinWindow), frame(kindEnd, id, 0)) {
				t.Fatal("the session has ended")
			}
		}
		if grown := heap() - before; grown > n*MinWindow*3/2 {
			t.Errorf("%d bytes take %d", n*MinWindow, grown)
		}
		if got := must(io.ReadAll(must(s.Accept()))); len(got) != MinWindow {
			t.Errorf("read %d bytes", len(got))
		}
	})
}

func TestAPeerThatGrantsButDoesNotReadHoldsUpOnlyWrites(t *testing.T) {
	deafPeer(t, func(s *Session, send func(...[]byte) bool) {
		failures := make(chan error)
		var all []*Stream
		for id := uint32(2); id <= 400; id += 2 {
			send(frame(kindOpen, id, maxWindow))
			stream, piece := must(s.Accept()), plenty[:smallWrite+id%4]
			all = append(all, stream)
			go func() {
				for {
					if _, err := stream.Write(piece); err != nil {
						failures <- err
						return
					}
				}
			}()
		}
		if !send() || s.backlog() > 3*sendRoom {
			t.Errorf("%d bytes are queued", s.backlog())
		}
		for _, stream := range all {
			if stream.Close(); !errors.Is(<-failures, ErrReset) {
				t.Error("a write has not failed with its stream")
			}
		}
		if len(s.ready) > 0 {
			t.Errorf("%d streams that were closed are still in line", len(s.ready))
		}
	})
}

// FuzzPeer has a peer send any bytes at all, and leave.
func FuzzPeer(f *testing.F) {
	f.Add(slices.Concat(data(3, 5), frame(kindEnd, 3, 0), frame(kindReset, 3, 0)))
	f.Add(slices.Concat(frame(kindOpen, 2, 9), frame(kindBlocked, 2, 1), []byte{1}, frame(kindYield, 2, 7), frame(kindRecall, 0, 0), frame(kindGrant, 2, 1)))
	f.Add(frame(kindData, 3, -1))
	f.Add([]byte("sh: 1: agentbox-guest: not found\n"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		deafPeer(t, func(s *Session, send func(...[]byte) bool) {
			echo := func(stream *Stream) {
				defer stream.Close()
				_, _ = io.Copy(stream, stream)
			}
			own := must(s.Open())
			must(own.Write([]byte("ask")))
			go echo(own)
			go func() {
				for stream, err := s.Accept(); err == nil; stream, err = s.Accept() {
					go echo(stream)
				}
			}()
			send(raw[:len(raw)/2])
			send(raw[len(raw)/2:])
			if s.Close(); lent(s) != 0 {
				t.Errorf("%d bytes are still lent", lent(s))
			}
		})
	})
}
