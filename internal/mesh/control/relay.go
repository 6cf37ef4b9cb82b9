package control

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// How long a provider has to confirm that its service is up. The wait is short while another
// provider could take the call.
const (
	readyTimeout     = 2 * time.Second
	lastReadyTimeout = 30 * time.Second
)

const maxPath = 2048

// relay serves one call. down is the stream to the caller, and up the one to the provider.
func (s *Server) relay(ctx context.Context, caller *member, call protocol.Call, down *protocol.Stream) error {
	target, err := checkCall(call)
	if err != nil {
		return mesh.AsError(err, mesh.Invalid)
	}
	ctx, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	defer protocol.CutWhenDone(ctx, down)()
	f := &activeCall{caller: caller, call: call, target: target, cut: cut}
	defer s.directory.finish(f)

	others, refusal := s.directory.route(f, nil)
	if refusal != nil {
		return s.refuse(ctx, f, refusal)
	}
	arguments := json.RawMessage("{}")
	if target.Type == mesh.MCP {
		if err := protocol.Receive(down, protocol.MaxArguments, &arguments); err != nil {
			return err
		}
		go func() { // the caller sends nothing more, so this read returns only when it ends the call
			_, _ = down.Read(make([]byte, 1))
			cut(nil)
		}()
	}
	for tried := []*member(nil); ; {
		err := s.attempt(ctx, f, others, arguments, down)
		if ctx.Err() != nil { // cut the stream before it is closed, which would look like a clean end
			protocol.Cut(down, context.Cause(ctx))
			return nil
		}
		absent, ok := errors.AsType[notRun](err)
		if !ok {
			return err
		}
		tried = append(tried, f.provider)
		if others, refusal = s.directory.route(f, tried); refusal != nil {
			if refusal.Code != mesh.Revoked {
				refusal = mesh.Errorf(mesh.Unavailable, "%s is not answering, and the call did not run: %.200s", target.Service(), absent.Error())
			}
			return s.refuse(ctx, f, refusal)
		}
	}
}

// refuse audits a refused call and returns the refusal. A node that is refused too often is
// slowed down.
func (s *Server) refuse(ctx context.Context, f *activeCall, refusal *mesh.Error) error {
	if err := f.caller.auditLimit.Wait(ctx); err != nil {
		return err
	}
	return s.deny(f.entry(audit.Call), refusal)
}

func checkCall(call protocol.Call) (mesh.Target, error) {
	target, err := mesh.ParseTarget(call.Target)
	switch {
	case err != nil:
		return target, err
	case target.Type == mesh.MCP && (target.Tool == "" || call.Method != "" || call.Path != ""):
		return target, errors.New("a call to an mcp service names a tool, as in mcp://service/tool")
	case target.Type != mesh.MCP && (mesh.CheckName("", call.Method) != nil || !strings.HasPrefix(call.Path, "/") || len(call.Path) > maxPath):
		return target, mesh.Errorf(mesh.Invalid, "a call to an HTTP service has a method, and a path of at most %d bytes", maxPath)
	}
	return target, call.RequiredLabels.Check()
}

// notRun marks a failure after which another provider may be tried.
type notRun struct{ error }

// attempt runs f on the provider that it was routed to.
func (s *Server) attempt(ctx context.Context, f *activeCall, others int, arguments json.RawMessage, down *protocol.Stream) error {
	up, err := openUpstream(ctx, f, others)
	if err != nil {
		return notRun{err}
	}
	defer protocol.Cut(up, nil) // which cancels whatever is still running
	defer protocol.CutWhenDone(ctx, up)()
	if err := s.audit.Append(f.entry(audit.Call)); err != nil {
		return s.internalError("audit the call, and so refused it", err)
	}
	// Apply every change that precedes this call in the log, whichever replica made it. One that
	// forbids the call cancels ctx.
	if err := s.refresh(ctx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	lost := mesh.Errorf(mesh.Interrupted, "the provider of %s was lost during the call, which may have run", f.target.Service())
	if protocol.Send(up, arguments) != nil {
		return lost
	}
	if f.target.Type != mesh.MCP {
		if err := protocol.Send(down, protocol.Ack{}); err != nil {
			return err
		}
		splice(ctx, f, down, up)
		return nil
	}
	_, header, err := protocol.Peek(up, protocol.MaxReply)
	switch code := mesh.CodeOf(err); {
	case code == mesh.Unavailable:
		return notRun{err}
	case code == "" && err != nil:
		return lost
	case err != nil:
		return err
	}
	if err := pipe(down, up, header); err != nil {
		protocol.Cut(down, context.Cause(ctx))
	}
	return nil
}

// openUpstream sends f to its provider, and returns the stream once the service is up.
func openUpstream(ctx context.Context, f *activeCall, others int) (*protocol.Stream, error) {
	timeout := lastReadyTimeout
	if others > 0 {
		timeout = readyTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	call := f.call
	if f.provider.remote {
		call.Node = f.provider.ID
	}
	up, err := f.provider.session.Open(ctx, protocol.Request{Op: protocol.OpCall, Call: call, Caller: &f.access.Caller})
	if err != nil {
		return nil, err
	}
	stop := protocol.CutWhenDone(ctx, up)
	err = protocol.Receive(up, protocol.MaxRequest, new(protocol.Ack))
	if !stop() {
		err = errors.New("its node did not answer in time")
	}
	if err != nil {
		protocol.Cut(up, err)
		return nil, err
	}
	return up, nil
}

// splice joins the streams of a call until either end is done.
func splice(ctx context.Context, f *activeCall, down, up *protocol.Stream) {
	go func() { // ends when down is closed
		f.cut(pipe(up, down, nil))
	}()
	if err := pipe(down, up, nil); err != nil {
		protocol.Cut(down, context.Cause(ctx))
	}
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// pipe copies a stream to its end. read is what was already read from it, and is sent with the
// first piece rather than in a packet of its own.
func pipe(to, from *protocol.Stream, read []byte) error {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	for held := copy(buffer[:], read); ; held = 0 {
		n, ended := from.Read(buffer[held:])
		if _, err := to.Write(buffer[:held+n]); err != nil || errors.Is(ended, io.EOF) {
			return err
		} else if ended != nil {
			return ended
		}
	}
}
