package web

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Guard passes to next only the requests that prove they know token, name a
// loopback host, and do not come from a page of another origin. An empty token
// admits nobody.
//
// A program sends the token as "Authorization: Bearer TOKEN". A browser has it
// as the first element of the path, which next does not see. It is never put in
// a cookie: browsers send those to every port of a host, and so to whatever a
// sandbox publishes on loopback.
func Guard(token string, next http.Handler) http.Handler {
	matches := func(given string) bool {
		return token != "" && subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
	}
	underToken := http.StripPrefix("/"+token, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-Frame-Options", "DENY")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")

		origin := r.Header.Get("Origin")
		scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		first, _, nested := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			// Any other name that leads here is a DNS rebinding attack.
			http.Error(w, "this server answers only to localhost", http.StatusForbidden)
		case origin != "" && !strings.EqualFold(origin, "http://"+r.Host):
			http.Error(w, "requests from other sites are refused", http.StatusForbidden)
		case matches(first) && !nested:
			http.Redirect(w, r, "/"+token+"/", http.StatusTemporaryRedirect)
		case matches(first):
			underToken.ServeHTTP(w, r)
		case strings.EqualFold(scheme, "Bearer") && matches(strings.TrimSpace(bearer)):
			next.ServeHTTP(w, r)
		default:
			h.Set("WWW-Authenticate", "Bearer")
			http.Error(w, "missing or wrong token: use the address or token that agentbox printed", http.StatusUnauthorized)
		}
	})
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
