package mux

import (
	"math/bits"
	"sync"
)

const minRing = 512

var rings [32]sync.Pool // of *[]byte, by the logarithm of their length

// A ring is a queue of bytes. It takes no more memory for many small writes than
// for one large one, and none while it is empty.
type ring struct {
	buffer      *[]byte
	start, size int
	last        int // the length of the previous buffer
}

func (r *ring) held() int {
	if r.buffer == nil {
		return 0
	}
	return len(*r.buffer)
}

// write adds p, which must fit in limit, a power of two.
func (r *ring) write(p []byte, limit int) {
	if size := r.size; size+len(p) > r.held() {
		length := ceilingPower(max(size+len(p), minRing, min(r.last, limit)))
		larger, _ := rings[bits.Len(uint(length))].Get().(*[]byte)
		if larger == nil {
			larger = new(make([]byte, length))
		}
		r.read(*larger)
		r.buffer, r.start, r.size = larger, 0, size
	}
	n := copy((*r.buffer)[(r.start+r.size)%r.held():], p)
	copy(*r.buffer, p[n:])
	r.size += len(p)
}

func (r *ring) read(p []byte) int {
	if r.size == 0 {
		return 0
	}
	p = p[:min(len(p), r.size)]
	n := copy(p, (*r.buffer)[r.start:])
	copy(p[n:], *r.buffer)
	if r.start, r.size = (r.start+len(p))%r.held(), r.size-len(p); r.size == 0 {
		r.empty()
	}
	return len(p)
}

func (r *ring) empty() {
	if r.buffer != nil {
		rings[bits.Len(uint(r.held()))].Put(r.buffer)
		*r = ring{last: r.held()}
	}
}
