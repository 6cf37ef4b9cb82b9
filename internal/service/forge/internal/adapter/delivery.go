package adapter

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/agentbox/agentbox/internal/service/forge"
)

// ErrUnverified is the error for every delivery that fails verification, so that the sender
// learns nothing from it.
var ErrUnverified = errors.New("the delivery is not signed with the webhook's secret")

// A Kind is a kind of forge. An adapter embeds its own.
type Kind string

// The kinds, as the config file spells them.
const (
	Gitea          Kind = "gitea"
	GitLab         Kind = "gitlab"
	BitbucketCloud Kind = "bitbucket-cloud"
	BitbucketDC    Kind = "bitbucket-datacenter"
	GitHub         Kind = "github"
)

// Recognises implements [forge.Forge]. Any set of headers matches at most one kind. The order
// matters, because Gitea, Forgejo and Gogs also send GitHub's.
func (k Kind) Recognises(header http.Header) bool {
	has := func(name string) bool { return header.Get(name) != "" }
	switch {
	case has("X-Forgejo-Event"), has("X-Gitea-Event"):
		return k == Gitea
	case has("X-Gitlab-Event"):
		return k == GitLab
	case has("X-Event-Key") && has("X-Hook-UUID"):
		return k == BitbucketCloud
	case has("X-Event-Key"):
		return k == BitbucketDC
	}
	return k == GitHub && has("X-GitHub-Event") && !has("X-Gogs-Event")
}

// MAC returns the HMAC-SHA256 of the parts together.
func MAC(key []byte, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// CheckSignature checks in constant time that signature is prefix followed by the body's MAC
// in hex.
func CheckSignature(secret, prefix, signature string, body []byte) error {
	if secret == "" || !hmac.Equal([]byte(signature), hex.AppendEncode([]byte(prefix), MAC([]byte(secret), body))) {
		return ErrUnverified
	}
	return nil
}

// Decode reads a payload that is JSON or, as GitHub sends by default, JSON in a form.
func Decode(body []byte, into any) error {
	if escaped, ok := bytes.CutPrefix(body, []byte("payload=")); ok {
		text, _ := url.QueryUnescape(string(escaped))
		body = []byte(text)
	}
	if json.Unmarshal(body, into) != nil {
		return errors.New("the payload is not the JSON that its headers announce")
	}
	return nil
}

// Ignore returns [forge.ErrIgnored] with the reason.
func Ignore(reason string) (forge.Event, error) {
	return forge.Event{}, fmt.Errorf("%w: %s", forge.ErrIgnored, reason)
}

// IgnoreType ignores an event whose type starts no task.
func IgnoreType() (forge.Event, error) { return Ignore("neither a new diff nor feedback on one") }

// Ref names a pull request in the repository OWNER/REPO.
func Ref(repository string, number int, base, head string) forge.PullRequestRef {
	slash := strings.LastIndexByte(repository, '/')
	return forge.PullRequestRef{Owner: repository[:max(slash, 0)], Repo: repository[slash+1:], Number: number, BaseSHA: base, HeadSHA: head}
}

// DiffEvent returns the event for a new or changed diff.
func DiffEvent(ref forge.PullRequestRef, author string) (forge.Event, error) {
	if !plainPath(ref.Repository()) || len(ref.Repository()) > 1024 || ref.Number <= 0 || !isHash(ref.BaseSHA) || !isHash(ref.HeadSHA) || author == "" {
		return forge.Event{}, errors.New("the payload lacks a valid repository, pull request, commit or sender")
	}
	return forge.Event{Trigger: forge.Proactive, PullRequest: ref, Author: author}, nil
}

// FeedbackEvent returns the event for a comment. If the comment has no text, the event has no
// item.
func FeedbackEvent(ref forge.PullRequestRef, comment Comment) (forge.Event, error) {
	if comment.Bot || marked(comment.Body) {
		return Ignore("a bot's comment")
	}
	event, err := DiffEvent(ref, comment.Author)
	if err != nil {
		return event, err
	}
	if event.Trigger = forge.Feedback; !comment.Blank() {
		event.Items = []forge.FeedbackItem{comment.item()}
	}
	return event, nil
}

// Checked returns pull if its names and hashes are safe to give to git, and otherwise an
// error.
func Checked(pull forge.PullRequest) (forge.PullRequest, error) {
	if pull.HeadRepository != "" && !plainPath(pull.HeadRepository) || !isHash(pull.BaseSHA) || !isHash(pull.HeadSHA) {
		return forge.PullRequest{}, fmt.Errorf("%w: %v has an invalid repository or commit", forge.ErrRefused, pull.PullRequestRef)
	}
	if pull.Open && (len(pull.BaseSHA) < 40 || len(pull.HeadSHA) < 40) {
		return forge.PullRequest{}, fmt.Errorf("the forge does not know the commits of %v yet", pull.PullRequestRef)
	}
	return pull, nil
}

// isHash reports whether s could be a commit's hash, which may be abbreviated or empty.
func isHash(s string) bool { return len(s) <= 64 && strings.Trim(s, "0123456789abcdef") == "" }

func plainPath(path string) bool {
	for part := range strings.SplitSeq(path, "/") {
		if part == "" || part == "." || part == ".." {
			return false
		}
	}
	return !strings.ContainsFunc(path, unicode.IsControl)
}
