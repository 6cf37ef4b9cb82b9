// Package bitbucketdc is the adapter for Bitbucket Data Center. A repository's
// owner is the key of its project.
package bitbucketdc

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

type datacenter struct {
	adapter.Kind
	adapter.Identity
	account forge.Account
	api     *adapter.Client
}

// New returns the adapter for an account.
func New(account forge.Account) forge.Forge {
	d := &datacenter{Kind: adapter.BitbucketDC, account: account, api: adapter.NewClient(cmp.Or(account.API, account.URL+"/rest/api/latest"), "Bearer "+account.Token)}
	d.Ask = func(ctx context.Context) (string, error) {
		// No resource describes the caller, but every answer names it in a header.
		header, err := d.api.Do(ctx, http.MethodGet, "/users?limit=1", nil, nil)
		if err != nil {
			return "", err
		}
		return url.QueryUnescape(header.Get("X-AUSERNAME"))
	}
	return d
}

type user struct{ Name, Type string }

type side struct {
	ID, LatestCommit string
	Repository       struct {
		Slug    string
		Project struct{ Key string }
	}
}

func (s side) repository() string { return s.Repository.Project.Key + "/" + s.Repository.Slug }

type pull struct {
	ID                        int
	Title, Description, State string
	Author                    struct{ User user }
	FromRef, ToRef            side
}

type anchor struct {
	Path string
	Line int
}

type comment struct {
	ID, Version, CreatedDate int64
	Text                     string
	Author                   user
	Comments                 []comment // the replies
}

// thread appends the comment and all its replies.
func (c comment) thread(comments []adapter.Comment, at anchor) []adapter.Comment {
	comments = append(comments, adapter.Comment{ID: c.ID, Version: c.Version, Author: c.Author.Name, Bot: c.Author.Type == "SERVICE",
		Body: c.Text, Time: time.UnixMilli(c.CreatedDate), Path: at.Path, Line: at.Line})
	for _, reply := range c.Comments {
		comments = reply.thread(comments, at)
	}
	return comments
}

func path(ref forge.PullRequestRef, format string, args ...any) string {
	return "/projects/" + url.PathEscape(ref.Owner) + "/repos/" + url.PathEscape(ref.Repo) + fmt.Sprintf(format, args...)
}

func (d *datacenter) PullRequest(ctx context.Context, ref forge.PullRequestRef) (forge.PullRequest, error) {
	var p pull
	if err := d.api.Get(ctx, path(ref, "/pull-requests/%d", ref.Number), &p); err != nil {
		return forge.PullRequest{}, err
	}
	ref.BaseSHA, ref.HeadSHA = p.ToRef.LatestCommit, p.FromRef.LatestCommit
	head, onBranch := strings.CutPrefix(p.FromRef.ID, "refs/heads/") // a tag is treated like a fork, since neither can be pushed to
	return adapter.Checked(forge.PullRequest{PullRequestRef: ref, Title: p.Title, Body: p.Description, Author: p.Author.User.Name,
		Open: p.State == "OPEN", Fork: p.FromRef.Repository != p.ToRef.Repository || !onBranch,
		HeadBranch: head, BaseBranch: strings.TrimPrefix(p.ToRef.ID, "refs/heads/")})
}

func (d *datacenter) comments(ctx context.Context, ref forge.PullRequestRef) (comments []adapter.Comment, err error) {
	activities, err := adapter.List[struct {
		CommentAction string
		Comment       comment
		CommentAnchor anchor
	}](ctx, d.api, path(ref, "/pull-requests/%d/activities?limit=100", ref.Number))
	for _, activity := range activities {
		if activity.CommentAction == "ADDED" {
			comments = activity.Comment.thread(comments, activity.CommentAnchor)
		}
	}
	return comments, err
}

func (d *datacenter) Feedback(ctx context.Context, ref forge.PullRequestRef) ([]forge.FeedbackItem, error) {
	comments, err := d.comments(ctx, ref)
	if err != nil {
		return nil, err
	}
	return d.Others(ctx, comments)
}

func (d *datacenter) CanWrite(ctx context.Context, ref forge.PullRequestRef, author string) (bool, error) {
	// The filter also matches part of a name.
	writers, err := adapter.List[user](ctx, d.api, "/users?"+url.Values{"filter": {author}, "limit": {"100"},
		"permission.1": {"REPO_WRITE"}, "permission.1.projectKey": {ref.Owner}, "permission.1.repositorySlug": {ref.Repo}}.Encode())
	return slices.ContainsFunc(writers, func(u user) bool { return u.Name == author }), err
}

func (d *datacenter) SetStatus(ctx context.Context, ref forge.PullRequestRef, state forge.State, description string) error {
	return d.api.Send(ctx, http.MethodPost, path(ref, "/commits/%s/builds", url.PathEscape(ref.HeadSHA)), adapter.Object{
		"key": adapter.StatusName, "state": adapter.StateName(state, "INPROGRESS", "SUCCESSFUL", "FAILED"), "description": adapter.Description(description),
		"url": d.account.URL + path(ref, "/pull-requests/%d", ref.Number)})
}

func (d *datacenter) Comment(ctx context.Context, ref forge.PullRequestRef, markdown string) error {
	body := adapter.Object{"text": adapter.CommentText(markdown)}
	switch own, err := d.Own(ctx, ref, d.comments); {
	case err != nil:
		return err
	case own != nil:
		body["version"] = own.Version
		return d.api.Send(ctx, http.MethodPut, path(ref, "/pull-requests/%d/comments/%d", ref.Number, own.ID), body)
	}
	return d.api.Send(ctx, http.MethodPost, path(ref, "/pull-requests/%d/comments", ref.Number), body)
}

func (d *datacenter) Remote(_ context.Context, pull forge.PullRequest) (forge.Remote, error) {
	remote := forge.Remote{URL: d.account.URL + "/scm/" + adapter.Path(pull.Repository()) + ".git",
		HeadRef: "refs/heads/" + pull.HeadBranch, Authorization: "Bearer " + d.account.Token}
	if pull.Fork { // only then, because this ref can lag behind the branch
		remote.HeadRef = fmt.Sprintf("refs/pull-requests/%d/from", pull.Number)
	}
	return remote, nil
}
