package bitbucketcloud

import (
	"net/http"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

func (c *cloud) Verify(header http.Header, body []byte) (string, error) {
	return header.Get("X-Request-UUID"), adapter.CheckSignature(c.account.Secret, "sha256=", header.Get("X-Hub-Signature"), body)
}

func (c *cloud) Parse(header http.Header, body []byte) (forge.Event, error) {
	kind := header.Get("X-Event-Key")
	if kind != "pullrequest:created" && kind != "pullrequest:updated" && kind != "pullrequest:comment_created" {
		return adapter.IgnoreType()
	}
	var p struct {
		Actor       user
		Repository  repository
		PullRequest pull
		Comment     comment
	}
	if err := adapter.Decode(body, &p); err != nil {
		return forge.Event{}, err
	}
	ref := adapter.Ref(p.Repository.FullName, p.PullRequest.ID, p.PullRequest.Destination.Commit.Hash, p.PullRequest.Source.Commit.Hash)
	switch p.Comment.User = p.Actor; {
	case kind != "pullrequest:comment_created":
		return adapter.DiffEvent(ref, p.Actor.UUID)
	case p.Comment.Pending:
		return adapter.Ignore("a draft comment")
	}
	return adapter.FeedbackEvent(ref, p.Comment.AsComment())
}
