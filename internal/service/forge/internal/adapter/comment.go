package adapter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
)

// The lengths that every forge accepts, with some margin.
const maxComment, maxDescription = 30_000, 140

// StatusName is the name of agentbox's commit status.
const StatusName = "agentbox"

// A Comment is a comment or a review, as the forge knows it.
type Comment struct {
	ID, Version      int64
	Author, Body     string
	Path             string
	Line             int
	Time             time.Time
	Review           bool
	RequestedChanges bool
	Bot              bool // written by a bot or by the forge itself
}

// Blank reports whether it has no text.
func (r Comment) Blank() bool { return strings.TrimSpace(r.Body) == "" }

// item converts the comment to feedback. The id is a hash of fields that both deliveries and
// lists have, and does not reveal the forge's own id.
func (r Comment) item() forge.FeedbackItem {
	kind := forge.ReviewComment
	if r.Review {
		kind = forge.ReviewBody
	}
	id := sha256.Sum256(fmt.Appendf(nil, "%s %d %q %q", kind, r.ID, r.Author, r.Body))
	return forge.FeedbackItem{ID: fmt.Sprintf("%x", id[:8]), Kind: kind, Body: r.Body, Author: r.Author,
		RequestedChanges: r.RequestedChanges, Path: r.Path, Line: r.Line}
}

func marked(body string) bool { return strings.HasPrefix(body, forge.Marker) }

// Comments lists the comments at path.
func Comments[T interface{ AsComment() Comment }](ctx context.Context, c *Client, path string) ([]Comment, error) {
	list, err := List[T](ctx, c, path)
	comments := make([]Comment, len(list))
	for i, each := range list {
		comments[i] = each.AsComment()
	}
	return comments, err
}

// An Identity caches the name of the account that the adapter's credential belongs to. An
// adapter embeds it.
type Identity struct {
	// Ask fetches the name from the forge.
	Ask  func(context.Context) (string, error)
	name atomic.Pointer[string]
}

// Self implements [forge.Forge].
func (i *Identity) Self(ctx context.Context) (string, error) {
	if name := i.name.Load(); name != nil {
		return *name, nil
	}
	name, err := i.Ask(ctx)
	if err != nil {
		return "", err
	}
	if name == "" {
		return "", errors.New("the forge does not say whose the credential is")
	}
	i.name.Store(&name)
	return name, nil
}

// Others returns the comments of people, without those of bots and of the adapter's account,
// oldest first.
func (i *Identity) Others(ctx context.Context, comments []Comment) (items []forge.FeedbackItem, err error) {
	self, err := i.Self(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(comments, func(a, b Comment) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	for _, r := range comments {
		if !r.Bot && !r.Blank() && r.Author != "" && r.Author != self && !marked(r.Body) {
			items = append(items, r.item())
		}
	}
	return slices.Compact(items), nil // pages overlap when the list grows meanwhile
}

// Own returns the adapter's own comment, or nil. Anyone can write the marker, so it checks the
// author too.
func (i *Identity) Own(ctx context.Context, ref forge.PullRequestRef, list func(context.Context, forge.PullRequestRef) ([]Comment, error)) (*Comment, error) {
	comments, err := list(ctx, ref)
	if err != nil {
		return nil, err
	}
	self, err := i.Self(ctx)
	if at := slices.IndexFunc(comments, func(r Comment) bool { return r.Author == self && marked(r.Body) }); err == nil && at >= 0 {
		return &comments[at], nil
	}
	return nil, err
}

// CommentText makes Markdown start with the marker and fit every forge. It cuts between lines,
// since half a line could leave a code span open.
func CommentText(markdown string) string {
	if !marked(markdown) {
		markdown = forge.Marker + "\n\n" + markdown
	}
	if len(markdown) <= maxComment {
		return markdown
	}
	return markdown[:max(strings.LastIndexByte(markdown[:maxComment], '\n'), len(forge.Marker))] + "\n\n(cut short)"
}

// Description makes a status's description one line that fits every forge.
func Description(text string) string {
	// GitHub refuses characters of four bytes in a description.
	runes := slices.DeleteFunc([]rune(strings.Join(strings.Fields(text), " ")), func(r rune) bool { return r > 0xffff })
	if len(runes) > maxDescription {
		runes = append(runes[:maxDescription-1], '…')
	}
	return string(runes)
}

// StateName returns a forge's name for a state. NeedsHuman maps to failure, because the states
// in between, such as Gitea's warning, let a pull request be merged.
func StateName(state forge.State, pending, success, failure string) string {
	switch state {
	case forge.Pending:
		return pending
	case forge.Success:
		return success
	default:
		return failure
	}
}
