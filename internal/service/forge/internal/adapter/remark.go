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

// The least that any forge accepts, with some room.
const maxComment, maxDescription = 30_000, 140

// StatusName is the name of agentbox's commit status.
const StatusName = "agentbox"

// A Remark is a comment or a review, as the forge knows it.
type Remark struct {
	ID, Version      int64
	Author, Body     string
	Path             string
	Line             int
	Time             time.Time
	Review           bool
	RequestedChanges bool
	Bot              bool // or the forge itself
}

// Blank reports whether it has no text.
func (r Remark) Blank() bool { return strings.TrimSpace(r.Body) == "" }

// item makes the id from what both deliveries and lists say, and hides the forge's own.
func (r Remark) item() forge.FeedbackItem {
	kind := forge.ReviewComment
	if r.Review {
		kind = forge.ReviewBody
	}
	id := sha256.Sum256(fmt.Appendf(nil, "%s %d %q %q", kind, r.ID, r.Author, r.Body))
	return forge.FeedbackItem{ID: fmt.Sprintf("%x", id[:8]), Kind: kind, Body: r.Body, Author: r.Author,
		RequestedChanges: r.RequestedChanges, Path: r.Path, Line: r.Line}
}

func marked(body string) bool { return strings.HasPrefix(body, forge.Marker) }

// Remarks lists the remarks at path.
func Remarks[T interface{ Remark() Remark }](ctx context.Context, c *Client, path string) ([]Remark, error) {
	list, err := List[T](ctx, c, path)
	remarks := make([]Remark, len(list))
	for i, each := range list {
		remarks[i] = each.Remark()
	}
	return remarks, err
}

// An Identity remembers whose the adapter's credential is. An adapter embeds it.
type Identity struct {
	// Ask asks the forge.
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

// Others returns what people have said, oldest first.
func (i *Identity) Others(ctx context.Context, remarks []Remark) (items []forge.FeedbackItem, err error) {
	self, err := i.Self(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(remarks, func(a, b Remark) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	for _, r := range remarks {
		if !r.Bot && !r.Blank() && r.Author != "" && r.Author != self && !marked(r.Body) {
			items = append(items, r.item())
		}
	}
	return slices.Compact(items), nil // pages overlap when the list grows meanwhile
}

// Own returns the adapter's comment, or nil. Anyone can write the marker, so the author counts too.
func (i *Identity) Own(ctx context.Context, ref forge.PullRequestRef, list func(context.Context, forge.PullRequestRef) ([]Remark, error)) (*Remark, error) {
	remarks, err := list(ctx, ref)
	if err != nil {
		return nil, err
	}
	self, err := i.Self(ctx)
	if at := slices.IndexFunc(remarks, func(r Remark) bool { return r.Author == self && marked(r.Body) }); err == nil && at >= 0 {
		return &remarks[at], nil
	}
	return nil, err
}

// CommentText makes Markdown start with the marker and fit every forge. It cuts
// between lines, since half a line may lack what closes its quoting.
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
	// GitHub refuses characters of four bytes there.
	runes := slices.DeleteFunc([]rune(strings.Join(strings.Fields(text), " ")), func(r rune) bool { return r > 0xffff })
	if len(runes) > maxDescription {
		runes = append(runes[:maxDescription-1], '…')
	}
	return string(runes)
}

// StateName chooses among a forge's names. Needing a human is a failure, because
// the names in between, such as Gitea's warning, let a pull request be merged.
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
