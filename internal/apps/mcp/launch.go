package mcp

import (
	"context"
	"errors"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

type launchInput struct {
	Path string `json:"path,omitempty" jsonschema:"an executable, or a folder with agentbox.json, in one of the user's folders; leave out for an empty desktop"`
	Task string `json:"task,omitempty" jsonschema:"what you are about to do, for the record"`
}

type releaseInput struct {
	Success *bool  `json:"success,omitempty" jsonschema:"whether the task was achieved; true if left out"`
	Message string `json:"message,omitempty" jsonschema:"what came of it, for the record"`
}

func (s *Server) addLaunchTools() {
	addTool(s, &sdk.Tool{
		Name: "launch",
		Description: "Start a new sandbox, with an application or an empty desktop, and return its first screenshot. " +
			"A sandbox that is running is released first. The first launch on a machine builds the image, which takes a few minutes.",
	}, s.launch)
	addTool(s, &sdk.Tool{
		Name:        "release",
		Description: "Remove the sandbox and finish its record. Only what was written to the user's writable folders remains.",
	}, inSandbox(s, release))
}

func (s *Server) launch(ctx context.Context, in launchInput) (_ reply, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errors.New("the server is shutting down")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	options := session.Options{Sandbox: s.config.Sandbox, Root: s.config.Root, Run: trace.Run{Task: in.Task, Agent: "mcp"}}
	if len(s.config.Folders) > 0 {
		options.Request.Dir = workspace.Target(s.config.Folders[0].Path)
	}
	// Check the path twice. A mistyped one must not end the running sandbox, but
	// until that has ended it can change the folders after they were checked.
	if _, err := locate(s.config.Folders, in.Path); err != nil {
		return nil, err
	}
	if err := s.finish(nil); err != nil {
		return nil, err
	}
	path, err := locate(s.config.Folders, in.Path)
	if err == nil && path != "" {
		options.App, err = session.Load(path)
	}
	if err != nil {
		return nil, err
	}
	if s.session, err = session.Start(ctx, options); err != nil {
		return nil, err
	}
	return append(textf("Run %s has started. Commands start in %s.", s.session.Trace.Run.ID, s.session.Runner.Dir()), screen(s.session)...), nil
}

// release ends the run, which makes inSandbox remove the sandbox.
func release(ctx context.Context, sess *session.Session, in releaseInput) (reply, error) {
	done := action.Action{Type: action.Done, Success: in.Success == nil || *in.Success, Message: in.Message}
	return nil, perform(ctx, sess, trace.Step{Action: &done})
}

// finish removes the sandbox, if there is one. The caller holds the lock.
func (s *Server) finish(cause error) error {
	sess := s.session
	if s.session = nil; sess == nil {
		return nil
	}
	if ended := context.Cause(sess.Context()); ended != nil && !errors.Is(cause, session.ErrCrashed) {
		cause = ended
	}
	return sess.Close(sess.Outcome(cause))
}

func removedReply(sess *session.Session) reply {
	return textf("The sandbox has been removed. Run %s is recorded as %s in %s.", sess.Trace.Run.ID, sess.Trace.Run.Status, sess.Trace.Dir)
}
