// Package github is the adapter for GitHub and GitHub Enterprise, with a token or as an App.
package github

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

type github struct {
	adapter.Kind
	adapter.Identity
	account forge.Account
	// api returns the client whose credential is good for a repository.
	api func(forge.PullRequestRef) *adapter.Client
}

// New returns the adapter for an account with a token.
func New(account forge.Account) forge.Forge {
	api := adapter.NewClient(apiURL(account), "Bearer "+account.Token)
	g := &github{Kind: adapter.GitHub, account: account, api: func(forge.PullRequestRef) *adapter.Client { return api }}
	g.Ask = func(ctx context.Context) (string, error) {
		var self user
		err := api.Get(ctx, "/user", &self)
		return self.Login, err
	}
	return g
}

func apiURL(account forge.Account) string {
	if host := strings.TrimPrefix(account.URL, "https://"); host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return cmp.Or(account.API, "https://api."+host)
	}
	return cmp.Or(account.API, account.URL+"/api/v3")
}

type user struct{ Login, Type string }

type repository struct {
	FullName string `json:"full_name"`
}

type pull struct {
	Number             int
	Title, Body, State string
	User               user
	Base, Head         struct {
		Ref, SHA string
		Repo     repository
	}
}

type comment struct {
	ID           int64
	Body, Path   string
	User         user
	Line         int
	OriginalLine int       `json:"original_line"`
	Created      time.Time `json:"created_at"`
}

func (c comment) AsComment() adapter.Comment {
	return adapter.Comment{ID: c.ID, Author: c.User.Login, Bot: c.User.Type == "Bot", Body: c.Body, Time: c.Created,
		Path: c.Path, Line: cmp.Or(c.Line, c.OriginalLine)}
}

type review struct {
	ID          int64
	Body, State string // in capitals, except in a delivery
	User        user
	Submitted   time.Time `json:"submitted_at"`
}

func (r review) AsComment() adapter.Comment {
	if strings.EqualFold(r.State, "pending") {
		return adapter.Comment{}
	}
	return adapter.Comment{ID: r.ID, Review: true, Author: r.User.Login, Bot: r.User.Type == "Bot", Body: r.Body, Time: r.Submitted,
		RequestedChanges: strings.EqualFold(r.State, "changes_requested")}
}

func path(ref forge.PullRequestRef, format string, args ...any) string {
	return "/repos/" + adapter.Path(ref.Repository()) + fmt.Sprintf(format, args...)
}

func (g *github) PullRequest(ctx context.Context, ref forge.PullRequestRef) (forge.PullRequest, error) {
	var p pull
	if err := g.api(ref).Get(ctx, path(ref, "/pulls/%d", ref.Number), &p); err != nil {
		return forge.PullRequest{}, err
	}
	ref.BaseSHA, ref.HeadSHA = p.Base.SHA, p.Head.SHA
	return adapter.Checked(forge.PullRequest{PullRequestRef: ref, Title: p.Title, Body: p.Body, Author: p.User.Login, Open: p.State == "open",
		Fork: p.Head.Repo != p.Base.Repo, HeadBranch: p.Head.Ref, BaseBranch: p.Base.Ref, HeadRepository: p.Head.Repo.FullName})
}

func (g *github) conversation(ctx context.Context, ref forge.PullRequestRef) ([]adapter.Comment, error) {
	return adapter.Comments[comment](ctx, g.api(ref), path(ref, "/issues/%d/comments?per_page=100", ref.Number))
}

func (g *github) Feedback(ctx context.Context, ref forge.PullRequestRef) ([]forge.FeedbackItem, error) {
	said, err := g.conversation(ctx, ref)
	if err != nil {
		return nil, err
	}
	inline, err := adapter.Comments[comment](ctx, g.api(ref), path(ref, "/pulls/%d/comments?per_page=100", ref.Number))
	if err != nil {
		return nil, err
	}
	reviews, err := adapter.Comments[review](ctx, g.api(ref), path(ref, "/pulls/%d/reviews?per_page=100", ref.Number))
	if err != nil {
		return nil, err
	}
	return g.Others(ctx, slices.Concat(said, inline, reviews))
}

func (g *github) CanWrite(ctx context.Context, ref forge.PullRequestRef, author string) (bool, error) {
	var access struct{ Permission string } // a maintainer has "write", and a triager "read"
	err := g.api(ref).Get(ctx, path(ref, "/collaborators/%s/permission", url.PathEscape(author)), &access)
	if adapter.Answered(err, http.StatusNotFound, "") {
		return false, nil
	}
	return access.Permission == "write" || access.Permission == "admin", err
}

func (g *github) SetStatus(ctx context.Context, ref forge.PullRequestRef, state forge.State, description string) error {
	return g.api(ref).Send(ctx, http.MethodPost, path(ref, "/statuses/%s", url.PathEscape(ref.HeadSHA)), adapter.Object{
		"context": adapter.StatusName, "state": adapter.StateName(state, "pending", "success", "failure"), "description": adapter.Description(description)})
}

func (g *github) Comment(ctx context.Context, ref forge.PullRequestRef, markdown string) error {
	body := adapter.Object{"body": adapter.CommentText(markdown)}
	switch own, err := g.Own(ctx, ref, g.conversation); {
	case err != nil:
		return err
	case own != nil:
		return g.api(ref).Send(ctx, http.MethodPatch, path(ref, "/issues/comments/%d", own.ID), body)
	}
	return g.api(ref).Send(ctx, http.MethodPost, path(ref, "/issues/%d/comments", ref.Number), body)
}

func (g *github) Remote(ctx context.Context, pull forge.PullRequest) (forge.Remote, error) {
	bearer, err := g.api(pull.PullRequestRef).Authorization(ctx)
	if err != nil {
		return forge.Remote{}, err
	}
	return forge.Remote{URL: g.account.URL + "/" + adapter.Path(pull.Repository()) + ".git", HeadRef: fmt.Sprintf("refs/pull/%d/head", pull.Number),
		Authorization: adapter.Basic("x-access-token", strings.TrimPrefix(bearer, "Bearer "))}, nil
}
