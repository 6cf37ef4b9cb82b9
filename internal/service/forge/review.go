package forge

import "fmt"

// A ReviewInput is all that an agent is told of its task.
type ReviewInput struct {
	Repository  string          `json:"repository"`
	Mode        string          `json:"mode"`
	Trigger     Trigger         `json:"trigger"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Files       []string        `json:"files,omitempty"` // those that the pull request changes
	Items       []FeedbackItem  `json:"items,omitempty"`
	PullRequest *PullRequestRef `json:"pull_request,omitempty"`
}

// A Trigger is what started a task.
type Trigger string

// The triggers.
const (
	Proactive Trigger = "proactive" // a pull request was opened or pushed to
	Feedback  Trigger = "feedback"  // someone commented or reviewed
)

// A FeedbackItem is one thing that someone said.
type FeedbackItem struct {
	ID               string       `json:"id"` // opaque
	Kind             FeedbackKind `json:"kind"`
	Body             string       `json:"body"`
	Author           string       `json:"author"`
	RequestedChanges bool         `json:"requested_changes,omitempty"`
	Path             string       `json:"path,omitempty"`
	Line             int          `json:"line,omitempty"`
}

// A FeedbackKind says where something was said.
type FeedbackKind string

// The kinds of feedback.
const (
	ReviewComment FeedbackKind = "review-comment" // on a line, or in the conversation
	ReviewBody    FeedbackKind = "review-body"
	Manual        FeedbackKind = "manual" // on the command line
)

// A PullRequestRef names a pull request. Owner has slashes where groups nest.
type PullRequestRef struct {
	Owner   string `json:"owner"`
	Repo    string `json:"repo"`
	Number  int    `json:"number"`
	BaseSHA string `json:"base_sha,omitempty"`
	HeadSHA string `json:"head_sha,omitempty"`
}

// Repository returns OWNER/REPO.
func (r PullRequestRef) Repository() string { return r.Owner + "/" + r.Repo }

func (r PullRequestRef) String() string { return fmt.Sprintf("%s#%d", r.Repository(), r.Number) }
