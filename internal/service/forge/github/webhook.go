package github

import (
	"cmp"
	"net/http"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

func (g *github) Verify(header http.Header, body []byte) (string, error) {
	return header.Get("X-GitHub-Delivery"), adapter.CheckSignature(g.account.Secret, "sha256=", header.Get("X-Hub-Signature-256"), body)
}

func (g *github) Parse(header http.Header, body []byte) (forge.Event, error) {
	kind := header.Get("X-GitHub-Event")
	switch kind {
	case "pull_request", "pull_request_review", "pull_request_review_comment", "issue_comment":
	default:
		return adapter.IgnoreType()
	}
	var p struct {
		Action     string
		Sender     user
		Repository repository
		Pull       pull `json:"pull_request"`
		Comment    comment
		Review     review
		Issue      struct {
			Number int
			Pull   *struct{} `json:"pull_request"`
		}
	}
	if err := adapter.Decode(body, &p); err != nil {
		return forge.Event{}, err
	}
	ref := adapter.Ref(p.Repository.FullName, cmp.Or(p.Pull.Number, p.Issue.Number), p.Pull.Base.SHA, p.Pull.Head.SHA)
	switch kind + " " + p.Action {
	case "pull_request opened", "pull_request reopened", "pull_request synchronize", "pull_request ready_for_review":
		return adapter.DiffEvent(ref, p.Sender.Login)
	case "pull_request_review_comment created":
		return adapter.FeedbackEvent(ref, p.Comment.AsComment())
	case "issue_comment created":
		if p.Issue.Pull != nil {
			return adapter.FeedbackEvent(ref, p.Comment.AsComment())
		}
	case "pull_request_review submitted":
		// Each inline comment has a delivery of its own.
		if said := p.Review.AsComment(); !said.Blank() && p.Review.State != "approved" {
			return adapter.FeedbackEvent(ref, said)
		}
	}
	return adapter.IgnoreType()
}
