// Package capture keeps output of any length in bounded memory. It imports
// nothing of the project.
package capture

import (
	"fmt"
	"io"
	"slices"
)

// A Buffer keeps the start and the end of what is written to it.
type Buffer struct {
	// Limit is how many bytes it keeps, half from each end.
	Limit int

	head, tail []byte
	written    int64
}

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	b.written += int64(len(p))
	n := min(len(p), b.Limit/2-len(b.head))
	b.head = append(b.head, p[:n]...)
	rest := b.last(p[n:])
	if len(b.tail)+len(rest) > 2*b.Limit { // so that each byte is moved once at most
		b.tail = append(b.tail[:0], b.last(b.tail)...)
	}
	b.tail = append(b.tail, rest...)
	return len(p), nil
}

// last returns as much of the end of p as the tail may show.
func (b *Buffer) last(p []byte) []byte { return p[max(0, len(p)-(b.Limit-b.Limit/2)):] }

// Dropped counts the bytes that were not kept.
func (b *Buffer) Dropped() int64 { return max(0, b.written-int64(b.Limit)) }

// Bytes returns what was kept, with a line that marks what was dropped.
func (b *Buffer) Bytes() []byte {
	var gap []byte
	if dropped := b.Dropped(); dropped > 0 {
		gap = fmt.Appendf(nil, "\n[%d bytes dropped]\n", dropped)
	}
	return slices.Concat(b.head, gap, b.last(b.tail))
}

// AtMost returns a writer to w that fails once it is given more than limit bytes.
func AtMost(w io.Writer, limit int64) io.Writer { return &bounded{w, limit, limit} }

type bounded struct {
	to          io.Writer
	limit, left int64
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 {
		return 0, fmt.Errorf("over the limit of %d bytes", b.limit)
	}
	return b.to.Write(p)
}
