package node

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// callerKey is where in a call's _meta the service finds who calls. Nothing of the
// caller's own _meta is passed on, so it cannot be forged.
const callerKey = "agentmesh/caller"

// progressBacklog is how many progress notifications are buffered for a slow caller. More are
// dropped.
const progressBacklog = 256

func (b *mcpBackend) serve(ctx context.Context, request protocol.Request, stream *protocol.Stream) error {
	session, err := b.current(ctx, nil)
	if err != nil {
		return err
	}
	var arguments json.RawMessage
	if err := protocol.Send(stream, protocol.Ack{}); err != nil {
		return err
	}
	if err := protocol.Receive(stream, protocol.MaxArguments, &arguments); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { // nothing more is sent, so this read returns only when the call is cancelled
		_, _ = stream.Read(make([]byte, 1))
		cancel()
	}()

	target, _ := mesh.ParseTarget(request.Call.Target) // cannot fail: the node has parsed it to choose b
	params := &mcp.CallToolParams{Name: target.Tool, Arguments: arguments, Meta: mcp.Meta{callerKey: request.Caller}}
	flush := func() {}
	if request.Call.Progress {
		flush = b.forwardProgress(params, stream)
	}
	result, err := b.callTool(ctx, session, request.Caller, params)
	flush()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(result)
	if err != nil || len(encoded) > protocol.MaxReply-64 {
		return mesh.Errorf(mesh.Interrupted, "the call ran, but its result is over the limit of %d bytes", protocol.MaxReply)
	}
	return protocol.Send(stream, protocol.Reply{Result: encoded})
}

// callTool runs the tool. It tries once more only if the first request certainly did not reach
// the tool, as when an HTTP server has restarted and forgotten the session.
func (b *mcpBackend) callTool(ctx context.Context, session *mcp.ClientSession, caller *protocol.Caller, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	b.calls.Add(1)
	defer b.calls.Add(-1)
	for again := false; ; again = true {
		try := &attempt{caller: caller}
		result, err := session.CallTool(context.WithValue(ctx, attemptKey{}, try), params)
		if err == nil {
			return result, nil
		}
		if ctx.Err() != nil { // as when the node is stopping
			return nil, mesh.Errorf(mesh.Interrupted, "the call was cut short, and may have run")
		}
		if b.TargetURL == "" || try.reached() {
			return nil, b.explain(err)
		}
		if again {
			return nil, errDown()
		}
		if session, err = b.current(ctx, session); err != nil {
			return nil, err
		}
	}
}

// explain turns the error of a call that reached the server into a refusal.
func (b *mcpBackend) explain(err error) error {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	switch {
	case ok && (refusal.Code == jsonrpc.CodeInvalidParams || refusal.Code == jsonrpc.CodeMethodNotFound):
		return mesh.Errorf(mesh.Invalid, "the service refused the call: %.2000s", refusal.Message)
	case ok:
		return mesh.Errorf(mesh.Interrupted, "the service failed, and the call may have run: %.2000s", refusal.Message)
	}
	b.log.Warn("call failed", "error", err)
	signal(b.recheck)
	return mesh.Errorf(mesh.Interrupted, "the service was lost during the call, which may have run")
}

// forwardProgress asks the server for the call's progress and sends it on stream. flush stops
// that, and returns once all of it is sent.
func (b *mcpBackend) forwardProgress(params *mcp.CallToolParams, stream *protocol.Stream) (flush func()) {
	token, updates, done := rand.Text(), make(chan json.RawMessage, progressBacklog), make(chan struct{})
	params.SetProgressToken(token)
	b.progress.Store(token, updates)
	go func() {
		defer close(done)
		for update := <-updates; update != nil; update = <-updates {
			_ = protocol.Send(stream, protocol.Reply{Progress: update}) // if this fails, so does sending the result
		}
	}()
	return func() {
		b.progress.Delete(token)
		updates <- nil
		<-done
	}
}

// passProgress hands a notification to its call. It never blocks, since every caller's
// notifications pass through it.
func (b *mcpBackend) passProgress(_ context.Context, request *mcp.ProgressNotificationClientRequest) {
	token, _ := request.Params.ProgressToken.(string)
	update, err := json.Marshal(request.Params)
	if updates, ok := b.progress.Load(token); ok && err == nil {
		select {
		case updates.(chan json.RawMessage) <- update:
		default:
		}
	}
}

// An attempt tracks one call through an HTTP transport, to learn whether it was sent.
type attempt struct {
	caller *protocol.Caller
	sent   atomic.Int32 // requests that the server may have acted on
}

type attemptKey struct{}

func (a *attempt) reached() bool { return a.sent.Load() > 0 }

// identityTransport adds the caller's identity to requests to an MCP server.
type identityTransport struct {
	service Service
	base    http.RoundTripper
}

func (t identityTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	bearer, err := t.service.bearer()
	if err != nil {
		return nil, err
	}
	try, ok := r.Context().Value(attemptKey{}).(*attempt)
	if !ok {
		try = new(attempt) // the node's own request
	}
	r = r.Clone(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { try.sent.Add(1) }}))
	identify(r.Header, try.caller, bearer)
	resp, err := t.base.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusNotFound && r.Method == http.MethodPost && r.Header.Get("Mcp-Session-Id") != "" {
		try.sent.Add(-1) // MCP's answer to a session that it does not know
	}
	return resp, err
}

// sameHost follows a redirect, as from /mcp to /mcp/, but never to another host or scheme,
// which must not get the service's token or the caller's identity.
func sameHost(r *http.Request, via []*http.Request) error {
	if len(via) > 2 || r.URL.Scheme != via[0].URL.Scheme || r.URL.Host != via[0].URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}
