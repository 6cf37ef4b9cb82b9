//go:build integration

package network_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway/origin"
	"github.com/agentbox/agentbox/internal/testenv"
)

// Chromium's headless shell is the kind of build that Playwright runs. The other builds read the same database.
func TestBrowsersTrustTheGateway(t *testing.T) {
	root := testenv.Home(t)
	var asked sync.Map
	web := must(origin.Start(must(home.At(root)), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(strings.TrimPrefix(r.URL.Path, "/"), true)
		fmt.Fprint(w, "hello")
	})))
	t.Cleanup(web.Close)
	runner := testenv.Acquire(t, testenv.Pool(t, agentbox.Config{Home: root}), agentbox.Request{
		Image:   agentbox.Image{Packages: []string{"chromium-headless-shell", "firefox-esr"}},
		Network: agentbox.Network{Allow: []string{"GET api.test"}, Hosts: origin.Hosts("api.test")},
	}).Runner()
	const chromium = "chromium-headless-shell --no-sandbox --disable-gpu --dump-dom $1"
	for name, script := range map[string]string{
		"chromium":         chromium,
		"chromium-as-root": "sudo " + chromium,
		// Firefox waits for ever at a page that it does not trust.
		"firefox": "firefox-esr --headless --profile $(mktemp -d) --screenshot /tmp/page.png $1",
	} {
		url := "https://api.test:" + web.TLSPort + "/" + name
		result, err := runner.Run(t.Context(), agentbox.Command{Args: []string{"sh", "-c", script, "sh", url}, Timeout: 2 * time.Minute})
		if _, ok := asked.Load(name); !ok {
			t.Errorf("%s made no request: %v: %s", name, cmp.Or(err, result.Err()), result.Stderr)
		}
	}
}
