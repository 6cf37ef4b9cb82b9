// Package mcp gives a client of the Model Context Protocol one sandbox at a
// time, and records what it does there as a run.
//
// The client is not trusted. It chooses nothing about the sandbox but the
// application, and that only from the folders the server was started with.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// maxRequest has room for the largest file that can be written, however it is escaped.
const maxRequest = 8 * maxFile

// Config is all that a client can reach.
type Config struct {
	// Sandbox is that of every launch.
	session.Sandbox
	// Root is where runs are written.
	Root    string
	Version string
	// Warn is told of failures that no call is there to report.
	Warn func(error)
}

// A Server serves the tools. It must be closed.
type Server struct {
	config Config
	tools  *sdk.Server
	ctx    context.Context // ends a launch when the server is closed
	stop   context.CancelFunc

	mu      sync.Mutex // held while a sandbox is made or removed
	session *session.Session
}

// New returns a server, which makes no sandbox until it is asked to.
func New(config Config) (s *Server, err error) {
	s = &Server{config: config}
	if s.config.Root, err = runsFolder(config.Root); err != nil {
		return nil, err
	}
	// The host goes on using these by name. A sandbox that put a link in the place of one could make it read or write anywhere.
	s.config.Protected = append(s.config.kitFiles(), s.config.Root)
	if err := s.config.checkKits(); err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.tools = sdk.NewServer(&sdk.Implementation{Name: "agentbox", Version: config.Version}, &sdk.ServerOptions{Instructions: s.instructions()})
	s.addLaunchTools()
	s.addDesktopTools()
	s.addShellTools()
	return s, nil
}

func (s *Server) instructions() string {
	var b strings.Builder
	b.WriteString("A disposable Debian computer with a desktop. Call launch first, and release when you have finished. Every call is recorded.\n")
	for _, f := range s.config.Folders {
		access := map[bool]string{true: "read-only", false: "writable"}[f.ReadOnly]
		fmt.Fprintf(&b, "The user's folder %s is in the sandbox at %s, %s.\n", f.Path, workspace.Target(f.Path), access)
	}
	if len(s.config.Folders) > 0 {
		b.WriteString("Files that git ignores there look empty, except for dependencies and builds. The user can show one with --include.\n")
	}
	hosts := s.config.Request.Network.Allow
	if kits := s.config.Kits; kits != nil && kits.NetworkUser != "" {
		hosts = append(slices.Clip(hosts), "the hosts that the user's kits allow")
	}
	if len(hosts) > 0 {
		fmt.Fprintf(&b, "The network reaches only %s.", strings.Join(hosts, ", "))
	} else {
		b.WriteString("There is no network.")
	}
	return b.String()
}

// Serve talks to one client over a pair of streams, until in or ctx ends.
func (s *Server) Serve(ctx context.Context, in io.ReadCloser, out io.Writer) error {
	defer context.AfterFunc(ctx, func() { s.Close(ctx.Err()) })() // which ends the calls in flight
	return s.tools.Run(ctx, &sdk.IOTransport{Reader: in, Writer: nopCloser{out}, MaxLineLength: maxRequest})
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// Handler returns the streamable HTTP transport, which does no authentication.
// The sandbox is the server's, so all its clients share it.
func (s *Server) Handler() http.Handler {
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.tools }, &sdk.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxRequest, PropagateRequestCancellation: true,
	})
}

// Close removes the sandbox, if there is one, and ends its run with that cause.
func (s *Server) Close(cause error) {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.finish(cause); err != nil {
		s.config.Warn(err)
	}
}

// A reply is the content of a tool's result.
type reply []sdk.Content

func textf(format string, args ...any) reply {
	return reply{&sdk.TextContent{Text: fmt.Sprintf(format, args...)}}
}

// result puts a failure, with its hints, where the model will read it.
func (r reply) result(err error) *sdk.CallToolResult {
	if err != nil {
		r = append(textf("%s", strings.Join(append([]string{err.Error()}, fault.Hints(err)...), "\nhint: ")), r...)
	}
	return &sdk.CallToolResult{Content: r, IsError: err != nil}
}

func addTool[In any](s *Server, tool *sdk.Tool, serve func(context.Context, In) (reply, error)) {
	sdk.AddTool(s.tools, tool, func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		r, err := serve(ctx, in)
		return r.result(err), nil, nil
	})
}

var errNoSandbox = fault.Hint(errors.New("no sandbox is running"), "call launch")

// inSandbox makes a tool of a function that needs the sandbox. If the run ends
// meanwhile, as by a crash, the sandbox is removed and the call says why.
func inSandbox[In any](s *Server, serve func(context.Context, *session.Session, In) (reply, error)) func(context.Context, In) (reply, error) {
	return func(ctx context.Context, in In) (r reply, err error) {
		s.mu.Lock()
		sess := s.session
		s.mu.Unlock()
		if sess == nil {
			return nil, errNoSandbox
		}
		if sess.Context().Err() == nil {
			r, err = serve(ctx, sess, in)
		}
		cause := context.Cause(sess.Context())
		if cause == nil {
			return r, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.session == sess {
			if errors.Is(cause, session.ErrFinished) {
				if late := sess.WatchEnd(ctx); late != nil {
					cause = late
				}
			}
			err = s.finish(cause)
		}
		if !errors.Is(cause, session.ErrFinished) {
			err = fault.Hint(errors.Join(cause, err), "call launch to start again")
		}
		return append(r, removedReply(sess)...), err
	}
}
