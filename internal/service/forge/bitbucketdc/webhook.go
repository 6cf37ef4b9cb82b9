package bitbucketdc

import (
	"net/http"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

func (d *datacenter) Verify(header http.Header, body []byte) (string, error) {
	return header.Get("X-Request-Id"), adapter.CheckSignature(d.account.Secret, "sha256=", header.Get("X-Hub-Signature"), body)
}

func (d *datacenter) Parse(header http.Header, body []byte) (forge.Event, error) {
	kind := header.Get("X-Event-Key")
	if kind != "pr:opened" && kind != "pr:from_ref_updated" && kind != "pr:comment:added" {
		return adapter.IgnoreType()
	}
	var p struct {
		Actor       user
		PullRequest pull
		Comment     comment
	}
	if err := adapter.Decode(body, &p); err != nil {
		return forge.Event{}, err
	}
	to := p.PullRequest.ToRef
	ref := adapter.Ref(to.repository(), p.PullRequest.ID, to.LatestCommit, p.PullRequest.FromRef.LatestCommit)
	if kind == "pr:comment:added" {
		return adapter.FeedbackEvent(ref, p.Comment.thread(nil, anchor{})[0])
	}
	return adapter.DiffEvent(ref, p.Actor.Name)
}
