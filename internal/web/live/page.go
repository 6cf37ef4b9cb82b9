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

// partingTimeout bounds the recording of input that is left when a page goes.
const partingTimeout = 30 * time.Second

// A page is one connection's side of the desktop.
type page struct {
	*Desktop
	conn *websocket.Conn
	hand *hand // nil while the page only watches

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
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
		defer cancel()
		_ = p.handBack(ctx) // there is nobody left to tell
	}()
	// Input that has been sent is recorded to the end, even if the page leaves meanwhile.
	work := p.session.Context()
	var rested <-chan time.Time
	for {
		var (
			err    error
			repeat <-chan time.Time
		)
		if p.hand != nil && len(requests) == 0 { // the key's release may be among them
			repeat = p.hand.repeater.due
		}
		select {
		case <-repeat:
			err = p.hand.repeat(work)
		case req, ok := <-requests:
			if !ok {
				return
			}
			err, rested = p.do(work, req), time.After(rest)
			if req.Take != nil {
				control := p.hand != nil
				_ = wsjson.Write(ctx, p.conn, notice{Control: &control})
			}
		case <-rested:
			if p.hand != nil {
				err = p.hand.rested(work)
			}
		case <-ctx.Done():
			return
		}
		if err != nil && work.Err() == nil {
			_ = wsjson.Write(ctx, p.conn, notice{Error: err.Error()})
		}
	}
}

func (p *page) do(ctx context.Context, req request) error {
	switch {
	case req.Take != nil && *req.Take:
		return p.takeOver(ctx)
	case req.Take != nil:
		return p.handBack(ctx)
	case p.hand == nil:
		return errors.New("take over the desktop first")
	case req.Finish != nil:
		return p.hand.finish(ctx, *req.Finish)
	case req.Leave:
		return p.hand.leave(ctx)
	}
	a, err := action.Parse(req.Input)
	if err != nil {
		return err
	}
	return p.hand.send(ctx, a)
}

func (p *page) takeOver(ctx context.Context) error {
	if p.hand != nil {
		return nil
	}
	if !p.taken.TryLock() {
		return errors.New("another page has the desktop")
	}
	if err := p.session.TakeOver(ctx); err != nil {
		p.taken.Unlock()
		return err
	}
	p.hand = newHand(p.session, p.latestFrame)
	return nil
}

func (p *page) handBack(ctx context.Context) error {
	if p.hand == nil {
		return nil
	}
	defer p.taken.Unlock()
	err := p.hand.letGo(ctx)
	p.hand = nil
	handBackErr := p.session.HandBack(ctx) // also after a failure, or the agent would wait for ever
	return errors.Join(err, handBackErr)
}
