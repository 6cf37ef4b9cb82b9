// Package gitlab is the adapter for GitLab, hosted or self-managed.
package gitlab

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

// developer is the lowest access level that may push.
const developer = 30

type gitlab struct {
	adapter.Kind
	adapter.Identity
	account forge.Account
	api     *adapter.Client
}

// New returns the adapter for an account.
func New(account forge.Account) forge.Forge {
	g := &gitlab{Kind: adapter.GitLab, account: account, api: adapter.NewClient(cmp.Or(account.API, account.URL+"/api/v4"), "Bearer "+account.Token)}
	g.Ask = func(ctx context.Context) (string, error) {
		var self user
		err := g.api.Get(ctx, "/user", &self)
		return self.Username, err
	}
	return g
}

type user struct {
	ID       int64
	Username string
}

// bot recognises the users behind access tokens by their names, since a note has nothing else
// to tell them by.
func (u user) bot() bool {
	scope, rest, _ := strings.Cut(u.Username, "_")
	return (scope == "project" || scope == "group") && strings.HasPrefix(strings.TrimLeft(rest, "0123456789"), "_bot")
}

type position struct {
	Path    string `json:"new_path"`
	Line    int    `json:"new_line"`
	OldLine int    `json:"old_line"`
}

type note struct {
	ID       int64
	Body     string
	Author   user
	System   bool
	Internal bool
	Position position
	Created  time.Time `json:"created_at"`
}

func (n note) AsComment() adapter.Comment {
	if n.Internal {
		n.Body = "" // an agent could repeat an internal note in public
	}
	return adapter.Comment{ID: n.ID, Author: n.Author.Username, Bot: n.System || n.Author.bot(), Body: n.Body, Time: n.Created,
		Path: n.Position.Path, Line: cmp.Or(n.Position.Line, n.Position.OldLine)}
}

func path(ref forge.PullRequestRef, format string, args ...any) string {
	return "/projects/" + url.PathEscape(ref.Repository()) + fmt.Sprintf(format, args...)
}

func headRef(number int) string { return fmt.Sprintf("refs/merge-requests/%d/head", number) }

func (g *gitlab) PullRequest(ctx context.Context, ref forge.PullRequestRef) (forge.PullRequest, error) {
	var m struct {
		Title, Description, State, SHA string
		Author                         user
		Source                         string `json:"source_branch"`
		Target                         string `json:"target_branch"`
		SourceProject                  int64  `json:"source_project_id"`
		TargetProject                  int64  `json:"target_project_id"`
		Diff                           struct {
			// The tip of the target branch. Not base_sha, which is the merge base, and so is the
			// author's choice.
			Start string `json:"start_sha"`
		} `json:"diff_refs"`
	}
	if err := g.api.Get(ctx, path(ref, "/merge_requests/%d", ref.Number), &m); err != nil {
		return forge.PullRequest{}, err
	}
	ref.BaseSHA, ref.HeadSHA = m.Diff.Start, m.SHA
	return adapter.Checked(forge.PullRequest{PullRequestRef: ref, Title: m.Title, Body: m.Description, Author: m.Author.Username,
		Open: m.State == "opened", Fork: m.SourceProject != m.TargetProject, HeadBranch: m.Source, BaseBranch: m.Target})
}

func (g *gitlab) notes(ctx context.Context, ref forge.PullRequestRef) ([]adapter.Comment, error) {
	return adapter.Comments[note](ctx, g.api, path(ref, "/merge_requests/%d/notes?per_page=100&sort=asc", ref.Number))
}

func (g *gitlab) Feedback(ctx context.Context, ref forge.PullRequestRef) ([]forge.FeedbackItem, error) {
	comments, err := g.notes(ctx, ref)
	if err != nil {
		return nil, err
	}
	return g.Others(ctx, comments)
}

func (g *gitlab) CanWrite(ctx context.Context, ref forge.PullRequestRef, author string) (bool, error) {
	var users []user
	if err := g.api.Get(ctx, "/users?username="+url.QueryEscape(author), &users); err != nil || len(users) != 1 || !strings.EqualFold(users[0].Username, author) {
		return false, err
	}
	var member struct {
		State string
		Level int `json:"access_level"`
	}
	err := g.api.Get(ctx, path(ref, "/members/all/%d", users[0].ID), &member)
	if adapter.Answered(err, http.StatusNotFound, "") {
		return false, nil
	}
	return member.State == "active" && member.Level >= developer, err
}

func (g *gitlab) SetStatus(ctx context.Context, ref forge.PullRequestRef, state forge.State, description string) error {
	statuses := path(ref, "/statuses/%s", url.PathEscape(ref.HeadSHA))
	status := adapter.Object{"name": adapter.StatusName, "state": adapter.StateName(state, "running", "success", "failed"), "description": adapter.Description(description)}
	err := g.api.Send(ctx, http.MethodPost, statuses, status)
	if adapter.Answered(err, http.StatusNotFound, "") { // a fork's commit is on no branch of this project
		status["ref"] = headRef(ref.Number)
		err = g.api.Send(ctx, http.MethodPost, statuses, status)
	}
	if state == forge.Pending && adapter.Answered(err, http.StatusBadRequest, "Cannot transition status") {
		return nil // it is running already
	}
	return err
}

func (g *gitlab) Comment(ctx context.Context, ref forge.PullRequestRef, markdown string) error {
	// GitLab runs a line such as /merge as a command of the account, so indent such lines. It
	// drops every CR first, so do that too.
	body := adapter.Object{"body": strings.ReplaceAll(strings.ReplaceAll(adapter.CommentText(markdown), "\r", ""), "\n/", "\n /")}
	switch own, err := g.Own(ctx, ref, g.notes); {
	case err != nil:
		return err
	case own != nil:
		return g.api.Send(ctx, http.MethodPut, path(ref, "/merge_requests/%d/notes/%d", ref.Number, own.ID), body)
	}
	return g.api.Send(ctx, http.MethodPost, path(ref, "/merge_requests/%d/notes", ref.Number), body)
}

func (g *gitlab) Remote(_ context.Context, pull forge.PullRequest) (forge.Remote, error) {
	return forge.Remote{URL: g.account.URL + "/" + adapter.Path(pull.Repository()) + ".git",
		HeadRef: headRef(pull.Number), Authorization: adapter.Basic("oauth2", g.account.Token)}, nil
}
