package mesh

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
)

// ParseAddress returns a control plane's address as host or host:port. It accepts either form,
// with or without "https://" in front.
func ParseAddress(s string) (string, error) {
	address := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(s)), "https://"), "/")
	u, err := url.Parse("https://" + address)
	ok := err == nil && u.Host == address && u.Hostname() != "" && !strings.HasSuffix(address, ":")
	if ok && u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		ok = err == nil && port != 0
	}
	if !ok {
		return "", fault.Inputf("control plane %.80q is not HOST or HOST:PORT", s)
	}
	return strings.TrimSuffix(address, ":443"), nil
}

// A Pin is the fingerprint of a CA's public key.
type Pin string

// PinOf returns the fingerprint of ca.
func PinOf(ca *x509.Certificate) Pin {
	sum := sha256.Sum256(ca.RawSubjectPublicKeyInfo)
	return Pin(encode(sum[:]))
}

// verify accepts a chain that leads from host to the pinned CA, which the server
// sends along.
func (p Pin) verify(host string, chain []*x509.Certificate) error {
	for _, ca := range chain[1:] {
		if PinOf(ca) != p {
			continue
		}
		roots := x509.NewCertPool()
		roots.AddCert(ca)
		_, err := chain[0].Verify(x509.VerifyOptions{DNSName: host, Roots: roots})
		if _, ok := errors.AsType[x509.HostnameError](err); ok {
			return fault.Hint(err, "start the control plane with --host "+host)
		}
		return err
	}
	return errors.New("its certificate is not from the CA that the token names")
}

// A Client makes requests of one control plane.
type Client struct {
	URL    string // scheme and host, with no path
	HTTP   *http.Client
	Bearer string // sent with every request, unless empty
}

// NewClient reaches the control plane at an address from ParseAddress, through
// the proxy that the environment names. With a pin it trusts that CA alone, and
// otherwise the system's.
func NewClient(address string, pin Pin) *Client {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if pin != "" {
		host := (&url.URL{Host: address}).Hostname()
		config.InsecureSkipVerify = true // VerifyConnection does it instead
		config.VerifyConnection = func(s tls.ConnectionState) error { return pin.verify(host, s.PeerCertificates) }
	}
	return &Client{URL: "https://" + address, HTTP: &http.Client{
		Transport: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
			TLSClientConfig:       config,
			TLSHandshakeTimeout:   30 * time.Second,
			ResponseHeaderTimeout: 2 * time.Minute,
			IdleConnTimeout:       30 * time.Second,
		},
		// Following a redirect would send the token to a host that the user did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Do sends request, unless it is nil, as JSON and decodes the answer into reply.
func (c *Client) Do(ctx context.Context, method, path string, request, reply any) error {
	body, err := c.Stream(ctx, method, path, request)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, 256<<20)).Decode(reply); err != nil {
		return fmt.Errorf("read the answer of %s: %w", c.URL, err)
	}
	return nil
}

// Stream is Do for an answer that the caller reads, and closes.
func (c *Client) Stream(ctx context.Context, method, path string, request any) (io.ReadCloser, error) {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Bearer != "" {
		req.Header.Set("Authorization", "Bearer "+c.Bearer)
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return nil, c.Unreachable(err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	var refusal Error
	if json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&refusal) != nil || refusal.Code == "" {
		return nil, fault.Hint(fmt.Errorf("%s answered %d %s", c.URL, resp.StatusCode, http.StatusText(resp.StatusCode)),
			"check that it is an agentbox control plane, and that it is running")
	}
	return nil, refusal.Fault()
}

// Unreachable rewords an error from c.HTTP for the user, leaving out the URL.
func (c *Client) Unreachable(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return fmt.Errorf("reach the control plane: %w", err)
}

// Reply answers an HTTP request with v as JSON, or with the refusal in err.
func Reply(w http.ResponseWriter, v any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		refusal := AsError(err, Unavailable)
		w.WriteHeader(refusal.Status())
		v = refusal
	}
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
}
