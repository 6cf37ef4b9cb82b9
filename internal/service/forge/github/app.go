package github

import (
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/internal/adapter"
)

// tokenMargin is how long a token must still be valid to be reused. A token lasts an hour, and
// one that is handed to git must outlast a large fetch.
const tokenMargin = 20 * time.Minute

// NewApp returns the adapter for the App with that id, or client id, and PEM key.
// Each repository gets tokens that are good for it alone.
func NewApp(account forge.Account, id, key string) (forge.Forge, error) {
	signer, err := newSigner(key)
	if err != nil {
		return nil, err
	}
	app := &adapter.Client{URL: apiURL(account), Authorization: func(context.Context) (string, error) {
		start := time.Now().Add(-time.Minute) // GitHub's clock may be behind
		token, err := jwt.Signed(signer).Claims(jwt.Claims{Issuer: id, IssuedAt: jwt.NewNumericDate(start), Expiry: jwt.NewNumericDate(start.Add(9 * time.Minute))}).Serialize()
		return "Bearer " + token, err
	}}
	var clients sync.Map
	g := &github{Kind: adapter.GitHub, account: account, api: func(ref forge.PullRequestRef) *adapter.Client {
		client, _ := clients.LoadOrStore(ref.Repository(), &adapter.Client{URL: app.URL, Authorization: installation(app, ref)})
		return client.(*adapter.Client)
	}}
	g.Ask = func(ctx context.Context) (string, error) {
		var self struct{ Slug string }
		err := app.Get(ctx, "/app", &self)
		return self.Slug + "[bot]", err
	}
	return g, nil
}

func newSigner(text string) (jose.Signer, error) {
	var key any
	if block, _ := pem.Decode([]byte(text)); block != nil {
		var err error
		if key, err = x509.ParsePKCS1PrivateKey(block.Bytes); err != nil {
			key, _ = x509.ParsePKCS8PrivateKey(block.Bytes)
		}
	}
	if _, ok := key.(*rsa.PrivateKey); !ok {
		return nil, errors.New("want the RSA key from the App's settings, in PEM")
	}
	return jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, new(jose.SignerOptions).WithType("JWT"))
}

// installation returns a source of tokens for one repository.
func installation(app *adapter.Client, ref forge.PullRequestRef) func(context.Context) (string, error) {
	var token struct {
		Token   string
		Expires time.Time `json:"expires_at"`
	}
	turn := make(chan struct{}, 1) // a mutex whose wait can be cancelled
	return func(ctx context.Context) (string, error) {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
		if time.Until(token.Expires) < tokenMargin {
			var installed struct{ ID int64 }
			if err := app.Get(ctx, path(ref, "/installation"), &installed); adapter.Answered(err, http.StatusNotFound, "") {
				return "", fmt.Errorf("%w: the App is not installed on %s", forge.ErrRefused, ref.Repository())
			} else if err != nil {
				return "", err
			}
			mint := fmt.Sprintf("/app/installations/%d/access_tokens", installed.ID)
			if _, err := app.Do(ctx, http.MethodPost, mint, adapter.Object{"repositories": []string{ref.Repo}}, &token); err != nil {
				return "", err
			}
		}
		return "Bearer " + token.Token, nil
	}
}
