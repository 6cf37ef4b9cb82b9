// Package bitbucketcloud is the adapter for bitbucket.org. Authors are UUIDs in
// braces there, since anyone can take another's nickname.
package bitbucketcloud

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

type cloud struct {
	adapter.Kind
	adapter.Identity
	account forge.Account
	api     *adapter.Client
}

// New returns the adapter for an API token of the Atlassian account with that address.
func New(account forge.Account, email string) forge.Forge {
	api := cmp.Or(account.API, strings.Replace(account.URL, "://", "://api.", 1)+"/2.0")
	c := &cloud{Kind: adapter.BitbucketCloud, account: account, api: adapter.NewClient(api, adapter.Basic(email, account.Token))}
	c.Ask = func(ctx context.Context) (string, error) {
		var self user
		err := c.api.Get(ctx, "/user", &self)
		return self.UUID, err
	}
	return c
}

type user struct{ UUID, Type string }

type repository struct {
	FullName string `json:"full_name"`
}

type side struct {
	Branch     struct{ Name string }
	Commit     struct{ Hash string }
	Repository repository
}

type pull struct {
	ID                        int
	Title, Description, State string
	Author                    user
	Source, Destination       side
}

type comment struct {
	ID               int64
	User             user
	Content          struct{ Raw string }
	Deleted, Pending bool
	Created          time.Time `json:"created_on"`
	Inline           struct {
		Path     string
		From, To int
	}
}

func (c comment) AsComment() adapter.Comment {
	if c.Deleted || c.Pending {
		return adapter.Comment{}
	}
	return adapter.Comment{ID: c.ID, Author: c.User.UUID, Bot: c.User.Type == "app_user", Body: c.Content.Raw, Time: c.Created,
		Path: c.Inline.Path, Line: cmp.Or(c.Inline.To, c.Inline.From)}
}

func path(repository, format string, args ...any) string {
	return "/repositories/" + adapter.Path(repository) + fmt.Sprintf(format, args...)
}

func (c *cloud) PullRequest(ctx context.Context, ref forge.PullRequestRef) (_ forge.PullRequest, err error) {
	var p pull
	if err := c.api.Get(ctx, path(ref.Repository(), "/pullrequests/%d", ref.Number), &p); err != nil {
		return forge.PullRequest{}, err
	}
	ref.BaseSHA, ref.HeadSHA = "", ""
	if p.State == "OPEN" { // otherwise the fork may be gone
		if ref.BaseSHA, err = c.fullHash(ctx, p.Destination); err != nil {
			return forge.PullRequest{}, err
		}
		if ref.HeadSHA, err = c.fullHash(ctx, p.Source); err != nil {
			return forge.PullRequest{}, err
		}
	}
	return adapter.Checked(forge.PullRequest{PullRequestRef: ref, Title: p.Title, Body: p.Description, Author: p.Author.UUID,
		Open: p.State == "OPEN", Fork: p.Source.Repository != p.Destination.Repository,
		HeadBranch: p.Source.Branch.Name, BaseBranch: p.Destination.Branch.Name, HeadRepository: p.Source.Repository.FullName})
}

// fullHash expands the twelve-digit hash that a pull request shows.
func (c *cloud) fullHash(ctx context.Context, s side) (string, error) {
	var commit struct{ Hash string }
	err := c.api.Get(ctx, path(s.Repository.FullName, "/commit/%s?fields=hash", url.PathEscape(s.Commit.Hash)), &commit)
	if err == nil && !strings.HasPrefix(commit.Hash, s.Commit.Hash) {
		err = fmt.Errorf("%w: a branch or tag is named like the commit %.12q", forge.ErrRefused, s.Commit.Hash)
	}
	return commit.Hash, err
}

func (c *cloud) comments(ctx context.Context, ref forge.PullRequestRef) ([]adapter.Comment, error) {
	return adapter.Comments[comment](ctx, c.api, path(ref.Repository(), "/pullrequests/%d/comments?pagelen=100", ref.Number))
}

func (c *cloud) Feedback(ctx context.Context, ref forge.PullRequestRef) ([]forge.FeedbackItem, error) {
	comments, err := c.comments(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.Others(ctx, comments)
}

func (c *cloud) CanWrite(ctx context.Context, ref forge.PullRequestRef, author string) (bool, error) {
	type grant struct {
		Permission string
		User       user
	}
	grants, err := adapter.List[grant](ctx, c.api, fmt.Sprintf("/workspaces/%s/permissions/repositories/%s?q=%s",
		url.PathEscape(ref.Owner), url.PathEscape(ref.Repo), url.QueryEscape("user.uuid="+strconv.Quote(author))))
	return slices.ContainsFunc(grants, func(g grant) bool {
		return g.User.UUID == author && (g.Permission == "write" || g.Permission == "admin")
	}), err
}

func (c *cloud) SetStatus(ctx context.Context, ref forge.PullRequestRef, state forge.State, description string) error {
	return c.api.Send(ctx, http.MethodPost, path(ref.Repository(), "/commit/%s/statuses/build", url.PathEscape(ref.HeadSHA)), adapter.Object{
		"key": adapter.StatusName, "state": adapter.StateName(state, "INPROGRESS", "SUCCESSFUL", "FAILED"), "description": adapter.Description(description),
		"url": fmt.Sprintf("%s/pull-requests/%d", c.page(ref.Repository()), ref.Number)})
}

func (c *cloud) Comment(ctx context.Context, ref forge.PullRequestRef, markdown string) error {
	body := adapter.Object{"content": adapter.Object{"raw": adapter.CommentText(markdown)}}
	switch own, err := c.Own(ctx, ref, c.comments); {
	case err != nil:
		return err
	case own != nil:
		return c.api.Send(ctx, http.MethodPut, path(ref.Repository(), "/pullrequests/%d/comments/%d", ref.Number, own.ID), body)
	}
	return c.api.Send(ctx, http.MethodPost, path(ref.Repository(), "/pullrequests/%d/comments", ref.Number), body)
}

func (c *cloud) page(repository string) string { return c.account.URL + "/" + adapter.Path(repository) }

func (c *cloud) Remote(_ context.Context, pull forge.PullRequest) (forge.Remote, error) {
	remote := forge.Remote{URL: c.page(pull.Repository()) + ".git", HeadRef: "refs/heads/" + pull.HeadBranch,
		Authorization: adapter.Basic("x-bitbucket-api-token-auth", c.account.Token)}
	if pull.Fork {
		remote.HeadURL = c.page(pull.HeadRepository) + ".git"
	}
	return remote, nil
}
