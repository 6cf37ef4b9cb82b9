package hosted

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

const (
	maxReply    = 8 << 20
	callTimeout = 5 * time.Minute
)

// CheckURL refuses an address to which a credential would travel in the clear.
func CheckURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil ||
		u.Scheme != "https" && (u.Scheme != "http" || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()) {
		return errors.New("want https://HOST, or http:// on loopback")
	}
	return nil
}

// client follows no redirect, which would take a credential along.
func client() *http.Client {
	return &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// An API is a vendor's JSON service. Its errors repeat nothing that the service
// said, nor its address.
type API struct {
	Name, URL, Token string
	Header           http.Header // added to every request
}

// A Status is a service's refusal.
type Status int

func (s Status) Error() string { return fmt.Sprintf("status %d (%s)", int(s), http.StatusText(int(s))) }

// Gone returns nil in the place of an error that says there is no such machine.
func Gone(err error) error {
	if errors.Is(err, Status(http.StatusNotFound)) || errors.Is(err, Status(http.StatusGone)) {
		return nil
	}
	return err
}

// Call sends body, as JSON unless it is bytes, and decodes the reply if that is
// not nil. It tries again when told to slow down, and after a server's failure
// unless the request is a POST, which may have taken effect.
func (a API) Call(ctx context.Context, verb, method, path string, body, reply any) (err error) {
	content, raw := body.([]byte)
	if !raw && body != nil {
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pauses := backoff.New(time.Second/2, 4*time.Second)
	for {
		err = a.try(ctx, method, path, content, reply)
		status, _ := errors.AsType[Status](err)
		if pauses.Total() > 5*time.Second || status != http.StatusTooManyRequests && (status < 500 || method == http.MethodPost) {
			return a.explain(verb, status, err)
		}
		_ = pauses.Wait(ctx) // if ctx has ended, the next try says so
	}
}

func (a API) try(ctx context.Context, method, path string, content []byte, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(a.URL, "/")+path, bytes.NewReader(content))
	if err != nil {
		return errors.New("the address is malformed")
	}
	request.Header.Set("Authorization", "Bearer "+a.Token)
	request.Header.Set("Content-Type", "application/json")
	for name, values := range a.Header {
		request.Header[name] = values
	}
	response, err := client().Do(request)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fault.Hint(fmt.Errorf("%w: no reply", agentbox.ErrUnavailable), "check the network, and the provider's address")
	}
	defer response.Body.Close()
	content, err = io.ReadAll(io.LimitReader(response.Body, maxReply))
	if response.StatusCode/100 != 2 {
		return Status(response.StatusCode)
	} else if reply != nil && (err != nil || json.Unmarshal(content, reply) != nil) {
		return errors.New("the reply is not what the protocol says")
	}
	return nil
}

func (a API) explain(verb string, status Status, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s on %s: %w", verb, a.Name, err)
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fault.Hint(err, "check the provider's token, and what it has access to")
	case http.StatusPaymentRequired, http.StatusTooManyRequests:
		return fault.Hint(err, "the account is at a limit of its plan: release some sandboxes, or wait")
	case http.StatusBadRequest:
		return fault.Hint(err, "the plan may not offer a machine of this size: lower --cpus or --memory")
	}
	return err
}
