package gitea

import (
	"cmp"
	"net/http"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

func field(header http.Header, name string) string {
	return cmp.Or(header.Get("X-Forgejo-"+name), header.Get("X-Gitea-"+name))
}

func (g *gitea) Verify(header http.Header, body []byte) (string, error) {
	return field(header, "Delivery"), adapter.CheckSignature(g.account.Secret, "", field(header, "Signature"), body)
}

func (g *gitea) Parse(header http.Header, body []byte) (forge.Event, error) {
	// Only Event-Type tells a comment in the conversation from a review.
	kind := field(header, "Event-Type")
	switch kind {
	case "pull_request", "pull_request_sync", "pull_request_comment", "pull_request_review_comment", "pull_request_review_rejected":
	default:
		return adapter.IgnoreType()
	}
	var p struct {
		Action     string
		Sender     user
		Repository struct {
			FullName string `json:"full_name"`
		}
		Pull    pull `json:"pull_request"`
		Issue   struct{ Number int }
		Comment comment
		Review  struct{ Content string }
	}
	if err := adapter.Decode(body, &p); err != nil {
		return forge.Event{}, err
	}
	ref := adapter.Ref(p.Repository.FullName, cmp.Or(p.Pull.Number, p.Issue.Number), p.Pull.Base.SHA, p.Pull.Head.SHA)
	switch kind + " " + p.Action {
	case "pull_request opened", "pull_request reopened", "pull_request_sync synchronized":
		return adapter.DiffEvent(ref, p.Sender.Login)
	case "pull_request_comment created":
		return adapter.FeedbackEvent(ref, p.Comment.AsComment())
	case "pull_request_review_comment reviewed", "pull_request_review_rejected reviewed":
		// Inline comments are not delivered, so a review without text still counts.
		return adapter.FeedbackEvent(ref, review(p.Sender, p.Review.Content, kind == "pull_request_review_rejected", time.Time{}))
	}
	return adapter.IgnoreType()
}
