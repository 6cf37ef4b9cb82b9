package model

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

const (
	maxReply = 8 << 20
	// maxRetryAfter is the longest pause, in seconds, that a server may ask for.
	maxRetryAfter = 120
	// minKey is the length below which a key is not removed from replies. Local servers use
	// placeholder keys such as "x", which would be cut out of every word.
	minKey = 8
)

// transport stands between an SDK and the network. The SDK does the retrying.
type transport struct {
	key    string
	notify func(string)
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		if req.Context().Err() == nil {
			t.notify(req.URL.Host + " did not answer")
		}
		return nil, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, maxReply))
	if err != nil {
		return nil, err
	}
	if len(t.key) >= minKey {
		body = bytes.ReplaceAll(body, []byte(t.key), []byte("[key]"))
	}
	switch status := res.StatusCode; {
	case status/100 == 3:
		// Refuse the redirect: net/http would send a header such as x-api-key to the other host.
		res.StatusCode = http.StatusMisdirectedRequest
		body = []byte(`{"error":{"message":"it redirects, and the key is sent to no other address"}}`)
	case permanent(res.Header, body):
		res.Header.Set("X-Should-Retry", "false")
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		t.notify(fmt.Sprintf("%s is busy (status %d)", req.URL.Host, status))
	}
	res.Body, res.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return res, nil
}

// permanent reports whether a failure will last too long to be worth retrying.
func permanent(header http.Header, body []byte) bool {
	seconds, _ := strconv.ParseFloat(header.Get("Retry-After"), 64)
	return seconds > maxRetryAfter ||
		bytes.Contains(body, []byte(`"insufficient_quota"`)) || bytes.Contains(body, []byte(`spend_limit_reached"`))
}
