package trace

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

// A log keeps the start of a stream and its end.
const (
	logHead = 4 << 20
	logTail = 1 << 20
)

// Log stores one output stream of an application in bounded memory and space.
// The head reaches the file at once, and the tail when the log is closed.
type Log struct {
	mu    sync.Mutex
	file  *os.File
	total int64
	tail  []byte // ends with the last logTail bytes
	err   error
}

// Write never fails, because a full disk must not stall the application. The
// first error is reported when the run finishes.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if room := logHead - l.total; room > 0 && l.err == nil {
		_, l.err = l.file.Write(p[:min(int64(len(p)), room)])
	}
	l.total += int64(len(p))
	l.tail = append(l.tail, last(p, logTail)...)
	if len(l.tail) > 2*logTail {
		l.tail = append(l.tail[:0], last(l.tail, logTail)...)
	}
	return len(p), nil
}

// Recent returns the last n bytes written.
func (l *Log) Recent(n int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(last(l.tail, n))
}

// Kept returns all that the log holds so far.
func (l *Log) Kept() ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	head, err := os.ReadFile(l.file.Name())
	return append(head, l.unwritten()...), err
}

// unwritten returns what belongs after the head.
func (l *Log) unwritten() []byte {
	n := max(l.total-logHead, 0)
	if n <= logTail {
		return last(l.tail, int(n))
	}
	return append(fmt.Appendf(nil, "\n[agentbox: %d bytes left out]\n", n-logTail), last(l.tail, logTail)...)
}

func (l *Log) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		_, l.err = l.file.Write(l.unwritten())
	}
	return errors.Join(l.err, l.file.Close())
}

func last(p []byte, n int) []byte { return p[max(0, len(p)-n):] }
