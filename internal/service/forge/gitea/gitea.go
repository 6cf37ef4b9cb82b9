// Package gitea is the adapter for Gitea and Forgejo.
package gitea

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

type gitea struct {
	adapter.Kind
	adapter.Identity
	account forge.Account
	api     *adapter.Client
}

// New returns the adapter for an account.
func New(account forge.Account) forge.Forge {
	g := &gitea{Kind: adapter.Gitea, account: account, api: adapter.NewClient(cmp.Or(account.API, account.URL+"/api/v1"), "token "+account.Token)}
	g.Ask = func(ctx context.Context) (string, error) {
		var self user
		err := g.api.Get(ctx, "/user", &self)
		return self.Login, err
	}
	return g
}

// A user's ID is negative for Gitea's built-in users: Actions, and the stand-in for a deleted
// account.
type user struct {
	ID    int64
	Login string
}

type branch struct {
	Ref, SHA string
	Repo     struct {
		FullName string `json:"full_name"`
	}
}

type pull struct {
	Number             int
	Title, Body, State string
	User               user
	Base, Head         branch
}

type comment struct {
	ID          int64
	Body, Path  string
	User        user
	Position    int
	OldPosition int       `json:"original_position"`
	Created     time.Time `json:"created_at"`
}

func (c comment) AsComment() adapter.Comment {
	return adapter.Comment{ID: c.ID, Author: c.User.Login, Bot: c.User.ID < 0, Body: c.Body, Time: c.Created,
		Path: c.Path, Line: cmp.Or(c.Position, c.OldPosition)}
}

func path(ref forge.PullRequestRef, format string, args ...any) string {
	return "/repos/" + adapter.Path(ref.Repository()) + fmt.Sprintf(format, args...)
}

func (g *gitea) PullRequest(ctx context.Context, ref forge.PullRequestRef) (forge.PullRequest, error) {
	var p pull
	if err := g.api.Get(ctx, path(ref, "/pulls/%d", ref.Number), &p); err != nil {
		return forge.PullRequest{}, err
	}
	ref.BaseSHA, ref.HeadSHA = p.Base.SHA, p.Head.SHA
	// Anyone with read access may push to refs/for/BRANCH. Such a pull request appears to come
	// from the repository itself but has no branch there, so treat it as a fork.
	fork := p.Head.Repo.FullName != p.Base.Repo.FullName || strings.HasPrefix(p.Head.Ref, "refs/")
	return adapter.Checked(forge.PullRequest{PullRequestRef: ref, Title: p.Title, Body: p.Body, Author: p.User.Login, Open: p.State == "open",
		Fork: fork, HeadBranch: p.Head.Ref, BaseBranch: p.Base.Ref, HeadRepository: p.Head.Repo.FullName})
}

func (g *gitea) conversation(ctx context.Context, ref forge.PullRequestRef) ([]adapter.Comment, error) {
	return adapter.Comments[comment](ctx, g.api, path(ref, "/issues/%d/comments?limit=50", ref.Number))
}

func (g *gitea) Feedback(ctx context.Context, ref forge.PullRequestRef) ([]forge.FeedbackItem, error) {
	comments, err := g.conversation(ctx, ref)
	if err != nil {
		return nil, err
	}
	reviews, err := adapter.List[struct {
		ID          int64
		Body, State string
		User        user
		Comments    int       `json:"comments_count"`
		Submitted   time.Time `json:"submitted_at"`
	}](ctx, g.api, path(ref, "/pulls/%d/reviews?limit=50", ref.Number))
	if err != nil {
		return nil, err
	}
	for _, r := range reviews {
		if r.State == "PENDING" {
			continue
		}
		comments = append(comments, review(r.User, r.Body, r.State == "REQUEST_CHANGES", r.Submitted))
		if r.Comments > 0 {
			inline, err := adapter.Comments[comment](ctx, g.api, path(ref, "/pulls/%d/reviews/%d/comments", ref.Number, r.ID))
			if err != nil {
				return nil, err
			}
			comments = append(comments, inline...)
		}
	}
	return g.Others(ctx, comments)
}

// review returns a review without its id, since a delivery does not have one.
func review(by user, body string, changes bool, at time.Time) adapter.Comment {
	return adapter.Comment{Review: true, Author: by.Login, Bot: by.ID < 0, Body: body, RequestedChanges: changes, Time: at}
}

func (g *gitea) CanWrite(ctx context.Context, ref forge.PullRequestRef, author string) (bool, error) {
	var access struct{ Permission string }
	err := g.api.Get(ctx, path(ref, "/collaborators/%s/permission", url.PathEscape(author)), &access)
	if adapter.Answered(err, http.StatusNotFound, "") {
		return false, nil
	}
	return access.Permission == "write" || access.Permission == "admin" || access.Permission == "owner", err
}

func (g *gitea) SetStatus(ctx context.Context, ref forge.PullRequestRef, state forge.State, description string) error {
	return g.api.Send(ctx, http.MethodPost, path(ref, "/statuses/%s", url.PathEscape(ref.HeadSHA)), adapter.Object{
		"context": adapter.StatusName, "state": adapter.StateName(state, "pending", "success", "failure"), "description": adapter.Description(description)})
}

func (g *gitea) Comment(ctx context.Context, ref forge.PullRequestRef, markdown string) error {
	body := adapter.Object{"body": adapter.CommentText(markdown)}
	switch own, err := g.Own(ctx, ref, g.conversation); {
	case err != nil:
		return err
	case own != nil:
		return g.api.Send(ctx, http.MethodPatch, path(ref, "/issues/comments/%d", own.ID), body)
	}
	return g.api.Send(ctx, http.MethodPost, path(ref, "/issues/%d/comments", ref.Number), body)
}

func (g *gitea) Remote(_ context.Context, pull forge.PullRequest) (forge.Remote, error) {
	remote := forge.Remote{URL: g.account.URL + "/" + adapter.Path(pull.Repository()) + ".git",
		HeadRef: "refs/heads/" + pull.HeadBranch, Authorization: adapter.Basic("oauth2", g.account.Token)}
	if pull.Fork { // only then, because this ref can lag behind the branch
		remote.HeadRef = fmt.Sprintf("refs/pull/%d/head", pull.Number)
	}
	return remote, nil
}
