package x11

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

// answeredWith returns a connection whose server sends answer after one request.
func answeredWith(t *testing.T, answer []byte) *Conn {
	near, far := net.Pipe()
	c := &Conn{conn: near, closed: make(chan struct{})}
	go c.read(func(Event) {})
	go func() {
		_, _ = far.Read(make([]byte, 1024))
		_, _ = far.Write(answer)
		_, _ = io.Copy(io.Discard, far)
	}()
	t.Cleanup(func() { c.Close() })
	return c
}

// property is a reply that claims to hold 32-bit items, and has room for words.
func property(sequence byte, words, items uint32) []byte {
	p := []byte{1, 32, sequence, 31: 0}
	binary.LittleEndian.PutUint32(p[4:], words)
	binary.LittleEndian.PutUint32(p[16:], items)
	return append(p, make([]byte, 4*min(words, 100))...)
}

func TestWhateverTheServerAnswers(t *testing.T) {
	for name, test := range map[string]struct {
		answer []byte
		items  int
		err    string
	}{
		"an honest reply":           {property(1, 2, 2), 2, ""},
		"more items than it holds":  {property(1, 2, 1<<32-1), 2, ""},
		"more items than asked for": {property(1, 50, 50), 8, ""},
		"a reply of 16 GiB":         {property(1, 1<<32-1, 1), 0, ErrClosed.Error()},
		"a reply to something else": {property(9, 2, 2), 0, ErrClosed.Error()},
		"a refusal":                 {[]byte{0, 3, 1, 10: 20, 31: 0}, 0, "refused request 20.0 with error 3"},
		"half a reply":              {property(1, 2, 2)[:20], 0, "has not answered for 30s"},
		"nothing":                   {nil, 0, "has not answered for 30s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				items, err := List[Atom](t.Context(), answeredWith(t, test.answer), 1, 1, 8)
				if len(items) != test.items || (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
					t.Errorf("got %d items and %v", len(items), err)
				}
			})
		})
	}
}

func TestOpenGivesUpWithItsContext(t *testing.T) {
	near, _ := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Open(ctx, near, nil); !errors.Is(err, io.ErrClosedPipe) {
		t.Error(err)
	}
}

// checkKeymap checks that a reply is either refused, or gives a keymap that is safe to use and
// no larger than the reply.
func checkKeymap(t interface{ Fatalf(string, ...any) }, reply []byte) {
	m, err := parseKeymap(reply, State{})
	if err != nil {
		return
	}
	symbols := 0
	for code, key := range m.Keys {
		symbols += len(key.Symbols)
		m.Symbol(byte(code), State{Modifiers: Shift, Group: 3})
	}
	if 4*symbols > len(reply) {
		t.Fatalf("%d symbols came out of %d bytes", symbols, len(reply))
	}
}

func TestAnyKeymapIsSafe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkKeymap(t, rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 0, 1, 2, 255}), 40, 400).Draw(t, "reply"))
	})
}

func FuzzKeymap(f *testing.F) {
	f.Add([]byte{15: 1, 17: 8, 20: 1, 44: 1, 52: 1, 1, 1, 0, 'a', 0, 0, 0})
	f.Fuzz(func(t *testing.T, reply []byte) { checkKeymap(t, reply) })
}
