// Package dashboard is the server's page. It holds no data: its script asks the
// API, with the token that its user types.
package dashboard

import (
	_ "embed"
	"net/http"

	"github.com/agentbox/agentbox/internal/web"
)

var (
	//go:embed dist/main.css
	style string
	//go:embed dist/main.js
	script string
)

// Handler serves the page.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
		_ = web.Page{Title: "agentbox", Style: style, Script: script, Served: true}.Write(w) // it fails only if the caller has gone
	})
}
