// Package live shows a session's desktop in the viewer's page as it changes, and
// lets a person take it over. What they do is recorded as steps.
//
// The page and the server talk over one WebSocket: frames go down as PNG, and
// everything else goes either way as JSON.
package live

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
)

const (
	// frameInterval limits the picture to 30 frames a second.
	frameInterval = time.Second / 30
	// exitPollInterval is how often the windows of an application that has exited are counted.
	exitPollInterval = time.Second / 4
)

// A request is from the page, and has one of its fields set.
type request struct {
	Shown  bool            `json:"shown"` // the last frame was drawn, so another may come
	Take   *bool           `json:"take"`
	Input  json.RawMessage `json:"input"`
	Leave  bool            `json:"leave"`  // the pointer has gone off the screen
	Finish *bool           `json:"finish"` // whether the run succeeded
}

// A notice is a message to the page.
type notice struct {
	Pointer *action.Point `json:"pointer,omitempty"`
	Control *bool         `json:"control,omitempty"` // whether this page has the desktop
	Exited  bool          `json:"exited,omitempty"`  // the application has quit
	Error   string        `json:"error,omitempty"`
}

// A Desktop serves the WebSocket of one session. It relies on web.Guard in front of it.
type Desktop struct {
	session *session.Session
	ctx     context.Context
	stop    context.CancelFunc

	// taken is held by the one page that has the desktop.
	taken sync.Mutex
	// open is held for reading by every connection.
	open sync.RWMutex
}

// New returns the handler for a session that has been launched. It must be closed.
func New(sess *session.Session) *Desktop {
	ctx, stop := context.WithCancel(sess.Context())
	return &Desktop{session: sess, ctx: ctx, stop: stop}
}

// Close ends every connection, and returns once all of a person's input has been recorded.
func (d *Desktop) Close() {
	d.stop()
	d.open.Lock()
	defer d.open.Unlock()
}

func (d *Desktop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.open.RLock()
	defer d.open.RUnlock()
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn.SetReadLimit(action.MaxSize)
	ctx, cancel := context.WithCancel(d.ctx)
	requests, shown := make(chan request, maxBurst), make(chan struct{}, 1)

	p := &page{Desktop: d, conn: conn}
	var tasks sync.WaitGroup
	tasks.Go(func() { defer cancel(); p.stream(ctx, shown) })
	tasks.Go(func() { p.announceExit(ctx) })
	tasks.Go(func() { defer close(requests); receive(ctx, conn, requests, shown) })
	p.serve(ctx, requests)
	cancel()
	tasks.Wait()
	_ = conn.CloseNow()
}

// receive keeps reading while a request is being served, so that frames keep being
// acknowledged.
func receive(ctx context.Context, conn *websocket.Conn, requests chan<- request, shown chan<- struct{}) {
	for {
		var req request
		if wsjson.Read(ctx, conn, &req) != nil {
			return
		}
		if req.Shown {
			select {
			case shown <- struct{}{}:
			default:
			}
			continue
		}
		select {
		case requests <- req:
		case <-ctx.Done():
			return
		}
	}
}

// stream sends the screen whenever it has changed. It waits for the page to show
// each frame, so a slow page skips frames and does not fall behind.
func (p *page) stream(ctx context.Context, shown <-chan struct{}) {
	var sent agentbox.Observation
	for pace := time.Tick(frameInterval); ; <-pace {
		now, err := p.session.Desktop.WaitChange(ctx, sent)
		if err != nil || wsjson.Write(ctx, p.conn, notice{Pointer: &now.Pointer}) != nil {
			return
		}
		if !bytes.Equal(now.PNG, sent.PNG) {
			p.frame.Store(&now.PNG)
			if p.conn.Write(ctx, websocket.MessageBinary, now.PNG) != nil {
				return
			}
			select {
			case <-shown:
			case <-ctx.Done():
				return
			}
		}
		sent = now
	}
}

// announceExit tells the page once the application's command has ended and no window is left.
// The windows matter because a launcher exits at once, while its program goes on.
func (p *page) announceExit(ctx context.Context) {
	select {
	case <-p.session.Exited():
	case <-ctx.Done():
		return
	}
	// No event says that a window has left the list.
	for again := time.Tick(exitPollInterval); ; {
		windows, err := p.session.Desktop.Windows(ctx)
		if err != nil {
			return
		}
		if len(windows) == 0 {
			_ = wsjson.Write(ctx, p.conn, notice{Exited: true})
			return
		}
		select {
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}
