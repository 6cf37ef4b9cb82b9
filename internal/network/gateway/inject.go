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

// gather learns what the target could echo. That is any secret it may have been
// sent before, not only those of this request.
func (x *exchange) gather(ctx context.Context) error {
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

// inject puts the real values in the place of the sandbox's placeholders. A
// request without any gets what git or a kit would want, if anything.
func (x *exchange) inject(r *http.Request) error {
	if !x.secure {
		return nil
	}
	for _, l := range x.state.logins {
		if err := x.injectToken(r, l); err != nil {
			return err
		}
	}
	for _, put := range []func(*exchange, *binding, *http.Request, string) bool{(*exchange).swap, (*exchange).supply} {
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

// swap reports whether r held a placeholder of b.
func (x *exchange) swap(b *binding, r *http.Request, value string) bool {
	if swapIn(r.Header, b.Fits, b.placeholder, value) {
		return true
	}
	return swapIn(r.Header, func(header string) bool {
		return b.Fits(header) && slices.ContainsFunc(b.inject, func(in Injection) bool {
			return in.matches(x.target) && (header == "Authorization" || strings.EqualFold(header, in.header()))
		})
	}, kitSentinel, value)
}

// supply reports whether it gave r a header that the program did not write.
func (x *exchange) supply(b *binding, r *http.Request, value string) (supplied bool) {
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

// swapIn replaces a placeholder in the headers that fit, also inside Basic authentication.
func swapIn(header http.Header, fits func(string) bool, placeholder, value string) (swapped bool) {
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
