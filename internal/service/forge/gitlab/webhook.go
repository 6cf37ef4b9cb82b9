package gitlab

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

// maxAge is how far a signed delivery's time may be from ours.
const maxAge = 5 * time.Minute

func (g *gitlab) Verify(header http.Header, body []byte) (string, error) {
	// X-Gitlab-Event-UUID cannot be the id, since all the hooks of one chain of events share it.
	id := cmp.Or(header.Get("Webhook-Id"), header.Get("Idempotency-Key"))
	if key, signing := strings.CutPrefix(g.account.Secret, "whsec_"); signing {
		return id, signed(key, header, body)
	}
	// Compare digests, so that the time taken does not reveal the secret's length.
	sent, secret := sha256.Sum256([]byte(header.Get("X-Gitlab-Token"))), sha256.Sum256([]byte(g.account.Secret))
	if g.account.Secret == "" || !hmac.Equal(sent[:], secret[:]) {
		return "", adapter.ErrUnverified
	}
	return id, nil
}

func signed(encodedKey string, header http.Header, body []byte) error {
	key, err := base64.StdEncoding.DecodeString(encodedKey)
	stamp := header.Get("Webhook-Timestamp")
	if seconds, _ := strconv.ParseInt(stamp, 10, 64); err != nil || len(key) == 0 || time.Since(time.Unix(seconds, 0)).Abs() > maxAge {
		return adapter.ErrUnverified
	}
	want := base64.StdEncoding.AppendEncode([]byte("v1,"), adapter.MAC(key, []byte(header.Get("Webhook-Id")+"."+stamp+"."), body))
	for signature := range strings.FieldsSeq(header.Get("Webhook-Signature")) {
		if hmac.Equal([]byte(signature), want) {
			return nil
		}
	}
	return adapter.ErrUnverified
}

type mergeRequest struct {
	IID        int
	LastCommit struct{ ID string } `json:"last_commit"`
}

func (g *gitlab) Parse(header http.Header, body []byte) (forge.Event, error) {
	kind := header.Get("X-Gitlab-Event")
	if kind != "Merge Request Hook" && kind != "Note Hook" {
		return adapter.IgnoreType()
	}
	var p struct {
		User    user
		Project struct {
			Path string `json:"path_with_namespace"`
		}
		Request mergeRequest `json:"merge_request"`
		Object  struct {     // a merge request or a note
			mergeRequest
			ID                   int64
			Action, OldRev, Note string
			System, Internal     bool
			Position             position
			On                   string `json:"noteable_type"`
		} `json:"object_attributes"`
	}
	if err := adapter.Decode(body, &p); err != nil {
		return forge.Event{}, err
	}
	switch o := p.Object; {
	case kind == "Note Hook" && o.On == "MergeRequest" && cmp.Or(o.Action, "create") == "create" && !o.Internal:
		return adapter.FeedbackEvent(adapter.Ref(p.Project.Path, p.Request.IID, "", p.Request.LastCommit.ID),
			note{ID: o.ID, Body: o.Note, Author: p.User, System: o.System, Position: o.Position}.AsComment())
	case kind == "Merge Request Hook" && (o.Action == "open" || o.Action == "reopen" || o.Action == "update" && o.OldRev != ""):
		return adapter.DiffEvent(adapter.Ref(p.Project.Path, o.IID, "", o.LastCommit.ID), p.User.Username)
	}
	return adapter.IgnoreType()
}
