package live

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agentbox/agentbox/action"
)

const (
	// finalRecordTimeout limits how long recording the remaining input may take when a page
	// disconnects.
	finalRecordTimeout = 30 * time.Second
	// maxBacklog is about half a second of the pointer's moves.
	maxBacklog = 30
)

// A page is one connection's side of the desktop.
type page struct {
	*Desktop
	conn     *websocket.Conn
	recorder *inputRecorder // nil while the page only watches

	frame atomic.Pointer[[]byte] // the latest that was sent
}

func (p *page) latestFrame() []byte {
	if frame := p.frame.Load(); frame != nil {
		return *frame
	}
	return nil
}

// serve carries out requests until there are no more or ctx ends.
func (p *page) serve(ctx context.Context, requests <-chan request) {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalRecordTimeout)
		defer cancel()
		_ = p.handBack(ctx) // there is nobody left to tell
	}()
	// Input that has been sent is recorded to the end, even if the page leaves meanwhile.
	work := p.session.Context()
	report := func(err error) {
		if err != nil && work.Err() == nil {
			_ = wsjson.Write(ctx, p.conn, notice{Error: err.Error()})
		}
	}
	rest := restWatch{desktop: p.session.Desktop}
	defer rest.stop()
	for {
		var repeat <-chan time.Time
		if p.recorder != nil && len(requests) == 0 { // not while requests are queued, since the key's release may be among them
			repeat = p.recorder.repeater.due
		}
		select {
		case <-repeat:
			report(p.recorder.repeat(work))
		case req, ok := <-requests:
			if !ok {
				return
			}
			rest.stop()
			for _, req := range catchUp(req, requests) {
				report(p.do(work, req))
				if req.Take != nil {
					_ = wsjson.Write(ctx, p.conn, notice{Control: new(p.recorder != nil)})
				}
			}
			if p.recorder != nil {
				rest.start(ctx)
			}
		case <-rest.reached:
			rest.stop()
			report(p.recorder.rested(work))
		case <-ctx.Done():
			return
		}
	}
}

// catchUp returns the requests to serve now. That is the first alone, unless a
// slow application has let many queue up: of the pointer's moves in a row, it
// then keeps only the last, or the desktop would fall ever further behind.
func catchUp(first request, queued <-chan request) []request {
	due := []request{first}
	if len(queued) < maxBacklog {
		return due
	}
	for range len(queued) {
		next := <-queued
		if next.moves() && due[len(due)-1].moves() {
			due = due[:len(due)-1]
		}
		due = append(due, next)
	}
	return due
}

func (r request) moves() bool {
	a, err := action.Parse(r.Input)
	return err == nil && a.Type == action.Move
}

func (p *page) do(ctx context.Context, req request) error {
	switch {
	case req.Take != nil && *req.Take:
		return p.takeOver(ctx)
	case req.Take != nil:
		return p.handBack(ctx)
	case p.recorder == nil:
		return errors.New("take over the desktop first")
	case req.Finish != nil:
		return p.recorder.finish(ctx, *req.Finish)
	case req.Leave:
		return p.recorder.leave(ctx)
	}
	a, err := action.Parse(req.Input)
	if err != nil {
		return err
	}
	return p.recorder.send(ctx, a)
}

func (p *page) takeOver(ctx context.Context) error {
	if p.recorder != nil {
		return nil
	}
	if !p.taken.TryLock() {
		return errors.New("another page has the desktop")
	}
	if err := p.session.TakeOver(ctx); err != nil {
		p.taken.Unlock()
		return err
	}
	p.recorder = newInputRecorder(p.session, p.latestFrame)
	return nil
}

func (p *page) handBack(ctx context.Context) error {
	if p.recorder == nil {
		return nil
	}
	defer p.taken.Unlock()
	err := p.recorder.releaseAndRecord(ctx)
	p.recorder = nil
	handBackErr := p.session.HandBack(ctx) // also after a failure, or the agent would wait for ever
	return errors.Join(err, handBackErr)
}
