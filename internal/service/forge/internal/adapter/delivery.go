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

// ErrUnverified says no more than a stranger may learn.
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

// Recognises implements [forge.Forge]. No headers are those of two kinds: the
// order matters, because Gitea, Forgejo and Gogs also send GitHub's.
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

// Signed checks in constant time that signature is prefix and the body's MAC in hex.
func Signed(secret, prefix, signature string, body []byte) error {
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

// Other ignores an event for its type.
func Other() (forge.Event, error) { return Ignore("neither a new diff nor feedback on one") }

// Ref names a pull request in the repository OWNER/REPO.
func Ref(repository string, number int, base, head string) forge.PullRequestRef {
	slash := strings.LastIndexByte(repository, '/')
	return forge.PullRequestRef{Owner: repository[:max(slash, 0)], Repo: repository[slash+1:], Number: number, BaseSHA: base, HeadSHA: head}
}

// Changed returns the event for a new or changed diff.
func Changed(ref forge.PullRequestRef, author string) (forge.Event, error) {
	if !plainPath(ref.Repository()) || len(ref.Repository()) > 1024 || ref.Number <= 0 || !isHash(ref.BaseSHA) || !isHash(ref.HeadSHA) || author == "" {
		return forge.Event{}, errors.New("the payload lacks a valid repository, pull request, commit or sender")
	}
	return forge.Event{Trigger: forge.Proactive, PullRequest: ref, Author: author}, nil
}

// Said returns the event for a remark. One without text has no item.
func Said(ref forge.PullRequestRef, remark Remark) (forge.Event, error) {
	if remark.Bot || marked(remark.Body) {
		return Ignore("a bot's comment")
	}
	event, err := Changed(ref, remark.Author)
	if err != nil {
		return event, err
	}
	if event.Trigger = forge.Feedback; !remark.Blank() {
		event.Items = []forge.FeedbackItem{remark.item()}
	}
	return event, nil
}

// Checked passes on a pull request whose names and hashes are safe to give to git.
func Checked(pull forge.PullRequest) (forge.PullRequest, error) {
	if pull.HeadRepository != "" && !plainPath(pull.HeadRepository) || !isHash(pull.BaseSHA) || !isHash(pull.HeadSHA) {
		return forge.PullRequest{}, fmt.Errorf("%w: %v has an invalid repository or commit", forge.ErrRefused, pull.PullRequestRef)
	}
	if pull.Open && (len(pull.BaseSHA) < 40 || len(pull.HeadSHA) < 40) {
		return forge.PullRequest{}, fmt.Errorf("the forge does not know the commits of %v yet", pull.PullRequestRef)
	}
	return pull, nil
}

// isHash accepts one that is cut short, or missing.
func isHash(s string) bool { return len(s) <= 64 && strings.Trim(s, "0123456789abcdef") == "" }

func plainPath(path string) bool {
	for part := range strings.SplitSeq(path, "/") {
		if part == "" || part == "." || part == ".." {
			return false
		}
	}
	return !strings.ContainsFunc(path, unicode.IsControl)
}
