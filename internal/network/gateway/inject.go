package gateway

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// kitSentinel is the placeholder that kits made for Docker Sandboxes write into files.
const kitSentinel = "proxy-managed"

// collectSecrets collects the values that must be scrubbed from the reply. That is every
// secret that the target may have been sent before, not only those of this request.
func (x *exchange) collectSecrets(ctx context.Context) error {
	for _, b := range x.state.secrets {
		if b.Reaches(x.target) {
			if value, err := x.gateway.values.get(x.gateway.life, b.Secret); err == nil {
				x.hidden = x.hidden.With(value)
			}
		}
	}
	for _, l := range x.state.logins {
		if !l.concerns(x.target) {
			continue
		}
		tokens, err := l.load(x.gateway.loginStore())
		if err != nil {
			return errLoginStore
		}
		x.hide(tokens)
	}
	return ctx.Err()
}

// inject replaces the sandbox's placeholders with the real values. If the request has none, it
// adds the header that git or a kit needs, if any.
func (x *exchange) inject(r *http.Request) error {
	if !x.secure {
		return nil
	}
	for _, l := range x.state.logins {
		if err := x.injectToken(r, l); err != nil {
			return err
		}
	}
	for _, put := range []func(*exchange, *binding, *http.Request, string) bool{(*exchange).replacePlaceholder, (*exchange).addHeader} {
		for _, b := range x.state.secrets {
			if !b.Reaches(x.target) {
				continue
			}
			value, err := x.gateway.values.get(x.gateway.life, b.Secret)
			if !put(x, b, r, value) {
				continue
			} else if err != nil {
				return err
			}
			x.hidden, x.entry.Secrets = x.hidden.With(value), append(x.entry.Secrets, b.Name)
		}
		if len(x.entry.Secrets) > 0 {
			break
		}
	}
	return nil
}

// replacePlaceholder replaces b's placeholder in r, and reports whether there was one.
func (x *exchange) replacePlaceholder(b *binding, r *http.Request, value string) bool {
	if replaceInHeaders(r.Header, b.Fits, b.placeholder, value) {
		return true
	}
	return replaceInHeaders(r.Header, func(header string) bool {
		return b.Fits(header) && slices.ContainsFunc(b.inject, func(in Injection) bool {
			return in.matches(x.target) && (header == "Authorization" || strings.EqualFold(header, in.header()))
		})
	}, kitSentinel, value)
}

// addHeader adds a header with b's value that the program did not write, and reports whether
// it did.
func (x *exchange) addHeader(b *binding, r *http.Request, value string) (supplied bool) {
	if len(x.entry.Secrets) > 0 {
		return false
	}
	username := b.Username
	for _, in := range b.inject {
		if in.matches(x.target) && !isGit(r) && b.Fits(in.header()) {
			r.Header.Set(in.header(), in.render(value))
			supplied = true
		} else if in.matches(x.target) {
			username = cmp.Or(in.Username, username)
		}
	}
	if isGit(r) && r.Header.Get("Authorization") == "" && b.Fits("Authorization") {
		r.Header.Set("Authorization", basic(cmp.Or(username, "x-access-token")+":"+value))
		return true
	}
	return supplied
}

func isGit(r *http.Request) bool {
	path := r.URL.Path
	return strings.HasSuffix(path, "/info/refs") || strings.HasSuffix(path, "/git-upload-pack") ||
		strings.HasSuffix(path, "/git-receive-pack") || strings.Contains(path, "/info/lfs/")
}

// replaceInHeaders replaces a placeholder in the headers for which fits is true, also inside
// Basic authentication.
func replaceInHeaders(header http.Header, fits func(string) bool, placeholder, value string) (swapped bool) {
	for name, lines := range header {
		if !fits(name) {
			continue
		}
		for i, line := range lines {
			wrap := func(s string) string { return s }
			if scheme, encoded, _ := strings.Cut(line, " "); strings.EqualFold(scheme, "Basic") {
				if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded)); err == nil {
					line, wrap = string(decoded), basic
				}
			}
			if strings.Contains(line, placeholder) {
				lines[i], swapped = wrap(strings.Replace(line, placeholder, value, 1)), true
			}
		}
	}
	return swapped
}

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}
