//go:build linux

package process

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// maxBacklog is how much output is kept while nobody is attached. The oldest is dropped
	// first.
	maxBacklog = 1 << 20
	// chunkCost is the memory that a chunk takes besides its bytes.
	chunkCost = 48
)

// A listener takes a command's output.
type listener interface {
	WriteFrame(wire.Kind, []byte) error
	Abort() // makes a blocked WriteFrame return
}

// An output passes what a command writes to the attached listener, blocking the command while
// that is slow. With no listener it keeps the most recent output.
type output struct {
	attached atomic.Pointer[listener] // read without the lock, to abort a blocked write

	mu      sync.Mutex
	backlog []chunk
	size    int
	dropped int64
}

type chunk struct {
	kind wire.Kind
	data []byte
}

func (o *output) write(kind wire.Kind, data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if l := o.attached.Load(); l != nil && (*l).WriteFrame(kind, data) == nil {
		return
	}
	if last := len(o.backlog) - 1; last >= 0 && o.backlog[last].kind == kind && len(o.backlog[last].data) < 4096 {
		o.backlog[last].data = append(o.backlog[last].data, data...)
	} else {
		o.backlog = append(o.backlog, chunk{kind, slices.Clone(data)})
		o.size += chunkCost
	}
	for o.size += len(data); o.size > maxBacklog; {
		o.dropped += int64(len(o.backlog[0].data))
		o.shift()
	}
}

func (o *output) shift() {
	o.size -= len(o.backlog[0].data) + chunkCost
	o.backlog[0] = chunk{}
	o.backlog = o.backlog[1:]
}

// attach replaces the listener with l. It calls first, unless that is nil, with the number of
// bytes that were dropped, and then gives l the backlog.
func (o *output) attach(l listener, first func(dropped int64)) {
	if earlier := o.attached.Swap(nil); earlier != nil {
		(*earlier).Abort()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if earlier := o.attached.Swap(&l); earlier != nil {
		(*earlier).Abort()
	}
	if first != nil {
		first(o.dropped)
	}
	o.dropped = 0
	for len(o.backlog) > 0 && l.WriteFrame(o.backlog[0].kind, o.backlog[0].data) == nil {
		o.shift()
	}
}

// detach removes l, and reports whether it was still the listener.
func (o *output) detach(l listener) bool {
	current := o.attached.Load()
	return current != nil && *current == l && o.attached.CompareAndSwap(current, nil)
}

// writers is a listener inside the guest. A nil writer discards.
type writers struct{ stdout, stderr io.Writer }

func (w writers) WriteFrame(kind wire.Kind, data []byte) (err error) {
	to := w.stdout
	if kind == wire.Stderr {
		to = w.stderr
	}
	if to != nil {
		_, err = to.Write(data)
	}
	return err
}

func (writers) Abort() {}
