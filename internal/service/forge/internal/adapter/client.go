// Package adapter holds what the adapters of all forges share: a REST client
// that follows paging and rate limits, the checks on a delivery, and the rules
// for comments.
package adapter

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
)

const (
	maxAnswer   = 32 << 20
	callTimeout = time.Minute
)

// An Object is the body of a request.
type Object = map[string]any

// A Client calls one REST API, and tracks its rate limit. It follows no redirect, which would
// turn a POST into a GET or take the credential elsewhere.
type Client struct {
	URL string
	// Authorization returns the value of that header.
	Authorization func(context.Context) (string, error)
	// Transport is [http.DefaultTransport] if nil.
	Transport http.RoundTripper

	limit limit
}

// NewClient returns a client whose credential never changes.
func NewClient(url, authorization string) *Client {
	return &Client{URL: url, Authorization: func(context.Context) (string, error) { return authorization, nil }}
}

// Basic returns the value of an Authorization header.
func Basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// Path escapes each part of a name such as OWNER/REPO.
func Path(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%2F", "/") }

// Get decodes the resource at path, which is escaped already and may have a query.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	_, err := c.Do(ctx, http.MethodGet, path, nil, out)
	return err
}

// Send sends an object, and drops the answer.
func (c *Client) Send(ctx context.Context, method, path string, in Object) error {
	_, err := c.Do(ctx, method, path, in, nil)
	return err
}

// Do makes a request. It retries only after a rate limit. After any other failure the request
// may have taken effect, so the caller must check before it tries again.
func (c *Client) Do(ctx context.Context, method, path string, in Object, out any) (_ http.Header, err error) {
	resource, _, _ := strings.Cut(path, "?")
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s %.200s: %w", method, resource, err)
		}
	}()
	if !plainPath(strings.TrimPrefix(resource, "/")) {
		return nil, fmt.Errorf("%w: nothing has such a name", forge.ErrRefused)
	}
	for attempt := 0; ; attempt++ {
		if err := c.limit.wait(ctx); err != nil {
			return nil, err
		}
		answer, err := c.exchange(ctx, method, path, in)
		if err != nil {
			return nil, err
		}
		switch limited := c.limit.update(answer, attempt); {
		case limited && attempt < maxRetries:
			continue
		case limited:
			return nil, errLimited
		case answer.status >= 300:
			return nil, &statusError{answer}
		case out != nil && json.Unmarshal(answer.body, out) != nil:
			return nil, errors.New("the answer is not what this kind of forge sends: check its kind and url")
		}
		return answer.header, nil
	}
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func (c *Client) exchange(ctx context.Context, method, path string, in Object) (answer, error) {
	authorization, err := c.Authorization(ctx)
	if err != nil {
		return answer{}, err
	}
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return answer{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header = http.Header{"Authorization": {authorization}, "Accept": {"application/json"}, "User-Agent": {"agentbox"}}
	if in != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	transport := c.Transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer+1)); len(body) > maxAnswer {
		err = fmt.Errorf("%w: the answer is over %d MiB", forge.ErrRefused, maxAnswer>>20)
	}
	return answer{response.StatusCode, response.Header, body}, err
}

// A statusError is an unsuccessful answer. Its text shows the status, and never the body.
type statusError struct{ answer answer }

func (e *statusError) Error() string {
	status := e.answer.status
	text := fmt.Sprint(status, " ", http.StatusText(status))
	switch {
	case status < 400:
		return text + ": the forge or the repository has moved"
	case status == http.StatusUnauthorized:
		return text + ": the credential is wrong or has expired"
	case status == http.StatusForbidden:
		return text + ": the account or its token lacks a permission"
	case status == http.StatusNotFound:
		return text + ": it is gone, or hidden from the account"
	}
	return text
}

func (e *statusError) Is(target error) bool {
	status := e.answer.status
	return target == forge.ErrRefused && status < 500 && status != http.StatusRequestTimeout && status != http.StatusConflict
}

// Answered reports whether err is an answer with that status, whose body holds phrase.
func Answered(err error, status int, phrase string) bool {
	e, ok := errors.AsType[*statusError](err)
	return ok && e.answer.status == status && bytes.Contains(e.answer.body, []byte(phrase))
}
