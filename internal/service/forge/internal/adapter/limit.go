package adapter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/sys/backoff"
)

const (
	maxRetries = 4
	maxWait    = 15 * time.Minute
	firstWait  = 15 * time.Second // if the forge does not say how long to wait
)

var errLimited = errors.New("the forge's rate limit is reached")

// A limit holds back all of a client's calls once the forge has asked for a pause.
type limit struct {
	mu    sync.Mutex
	until time.Time
}

func (l *limit) wait(ctx context.Context) error {
	for {
		l.mu.Lock()
		until := l.until
		l.mu.Unlock()
		pause := time.Until(until)
		if pause <= 0 {
			return nil
		}
		if deadline, ok := ctx.Deadline(); pause > maxWait || ok && deadline.Before(until) {
			return fmt.Errorf("%w for another %v", errLimited, pause.Round(time.Second))
		}
		if err := backoff.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// update reads from an answer when to call next, and reports whether the request was
// rate-limited.
func (l *limit) update(a answer, attempt int) (limited bool) {
	header := func(name string) string { return cmp.Or(a.header.Get("X-"+name), a.header.Get(name)) }
	spent, after := header("RateLimit-Remaining") == "0", a.header.Get("Retry-After")
	limited = a.status == http.StatusTooManyRequests ||
		a.status == http.StatusForbidden && (spent || after != "" || bytes.Contains(a.body, []byte("rate limit")))
	if !limited && !spent {
		return false
	}
	now, err := http.ParseTime(a.header.Get("Date")) // the forge's clock, which its other headers refer to
	if err != nil {
		now = time.Now()
	}
	var pause time.Duration
	if seconds, err := strconv.ParseInt(after, 10, 32); err == nil {
		pause = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		pause = date.Sub(now)
	} else if reset, err := strconv.ParseInt(header("RateLimit-Reset"), 10, 64); err == nil && spent {
		if pause = time.Unix(reset, 0).Sub(now) + time.Second; reset < 1e9 {
			pause = time.Duration(reset) * time.Second // too small for a Unix time, so it is a number of seconds
		}
	} else if limited {
		pause = firstWait << attempt
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(min(pause, time.Hour)); until.After(l.until) {
		l.until = until
	}
	return limited
}
