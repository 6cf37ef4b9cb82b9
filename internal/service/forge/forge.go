// Package forge is the boundary between tasks and source control. Payload
// shapes, URLs, ids, event names and credentials stay behind it, in one adapter
// for each kind of forge; tasks and agents see only the types declared here.
package forge

import (
	"context"
	"errors"
	"net/http"
)

var (
	// ErrIgnored means that a delivery is nothing a task could start from.
	ErrIgnored = errors.New("ignored")
	// ErrRefused means that the forge refused a request, and would again: the resource is gone,
	// or the credential lacks the permission. Other failures are worth another try.
	ErrRefused = errors.New("the forge refused")
)

// A Forge is one connection to a forge. It is safe for concurrent use, and its
// errors hold neither a credential nor a raw response.
type Forge interface {
	// Recognises reports whether the headers are those of this kind of forge.
	Recognises(http.Header) bool
	// Verify authenticates a delivery in constant time, without parsing it, and
	// returns its id, which may be empty.
	Verify(header http.Header, body []byte) (id string, err error)
	// Parse reads a verified delivery without asking the forge anything.
	Parse(header http.Header, body []byte) (Event, error)

	// PullRequest returns the current state of the pull request that ref names by its Owner,
	// Repo and Number, with both hashes in full.
	PullRequest(ctx context.Context, ref PullRequestRef) (PullRequest, error)
	// Feedback lists what has been said on a pull request, inline comments
	// included, oldest first. It leaves out bots and the adapter's own account.
	Feedback(ctx context.Context, ref PullRequestRef) ([]FeedbackItem, error)
	// CanWrite reports whether an author may push to ref's repository.
	CanWrite(ctx context.Context, ref PullRequestRef, author string) (bool, error)
	// Self returns the adapter's own account, as it would appear as an author.
	Self(ctx context.Context) (string, error)

	// SetStatus sets agentbox's one status on ref's HeadSHA.
	SetStatus(ctx context.Context, ref PullRequestRef, state State, description string) error
	// Comment replaces the text of the adapter's own comment that holds Marker,
	// or makes that comment. The Markdown starts with Marker.
	Comment(ctx context.Context, ref PullRequestRef, markdown string) error
	// Remote says how the host's git reaches a pull request.
	Remote(ctx context.Context, pull PullRequest) (Remote, error)
}

// Marker is a line that Markdown does not show, and that identifies agentbox's comment.
const Marker = "[//]: # (agentbox)"

// An Event is a new or changed diff, or feedback on one.
type Event struct {
	Trigger Trigger `json:"trigger"`
	// PullRequest may lack its hashes, or have them cut short.
	PullRequest PullRequestRef `json:"pull_request"`
	// Author is who caused the event.
	Author string `json:"author"`
	// Items is the feedback that came with the delivery.
	Items []FeedbackItem `json:"items,omitempty"`
}

// A PullRequest is what the host needs to know about a pull request.
type PullRequest struct {
	PullRequestRef
	Title, Body, Author string
	Open                bool
	// Fork is set when the head is in another repository than the base.
	Fork bool
	// HeadBranch and BaseBranch are names without refs/heads/.
	HeadBranch, BaseBranch string
	// HeadRepository is the fork's OWNER/REPO, for forges that have no ref for a pull request.
	HeadRepository string
}

// A Remote says how to fetch a pull request. It holds a credential, so only the host's git may
// see it.
type Remote struct {
	// URL is the base repository's, made from the operator's settings and never from a payload.
	URL string
	// HeadRef holds the head commit, at HeadURL or, if that is empty, at URL.
	HeadRef, HeadURL string
	// Authorization is the value of that HTTP header.
	Authorization string
}

// A State is the state of a commit status.
type State string

// The states. NeedsHuman must never show as green.
const (
	Pending    State = "pending"
	Success    State = "success"
	Failure    State = "failure"
	NeedsHuman State = "needs-human"
)
