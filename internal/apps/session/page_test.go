package session

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/fault"
)

func site(t *testing.T, manifest string) string {
	return folder(t, map[string]string{ManifestFile: manifest, "index.html": "", "dist/index.html": "", "my pages/ü.html": ""})
}

func TestURLSaysWhatChromiumOpensAndWhatServesIt(t *testing.T) {
	for manifest, want := range map[string][]string{
		`{"url": "index.html"}`:                                    {appDir, "--app=http://localhost:8000/index.html"},
		`{"url": " ./my pages/ü.html?a=1#/b "}`:                    {appDir, "--app=http://localhost:8000/my%20pages/%C3%BC.html?a=1#/b"},
		`{"url": "dist/"}`:                                         {appDir + "/dist", "--app=http://localhost:8000/"},
		`{"url": ".", "args": ["--lang=de"]}`:                      {appDir, "--app=http://localhost:8000/", "--lang=de"},
		`{"url": "localhost:3000/a", "serve": "npm start"}`:        {"3000", "27", "3", "sh", "-c", "npm start", "--app=http://localhost:3000/a"},
		`{"url": "https://[::1]/$(id)", "serve": ["./run", "$x"]}`: {"443", "27", "2", "./run", "$x", "--app=https://[::1]/$(id)"},
		`{"url": "https://example.test/", "serve": null}`:          {"0", "--app=https://example.test/"},
	} {
		a, err := Load(site(t, manifest))
		if err != nil {
			t.Errorf("%s: %v", manifest, err)
			continue
		}
		line := a.commandLine(DefaultWindowTimeout)
		if got := line[len(line)-len(want):]; !slices.Equal(got, want) || !slices.Contains(a.allPackages(), "chromium") {
			t.Errorf("%s: the command ends with %q, want %q; the packages are %q", manifest, got, want, a.allPackages())
		}
	}
}

func TestBadWebManifestNamesTheCause(t *testing.T) {
	for manifest, want := range map[string]string{
		`{"url": ""}`:                                      `line 1: "url" has an empty path`,
		`{"url": 3000}`:                                    `line 1: "url" must be a string`,
		`{"url": "../index.html"}`:                         `line 1: "url" has "../index.html", which leads out`,
		`{"url": "%2e%2e/index.html"}`:                     "leads out of its folder",
		`{"url": "/srv/index.html"}`:                       `line 1: "url" must be an address`,
		`{"url": "file:///index.html"}`:                    `line 1: "url" must be an address`,
		`{"url": "http://"}`:                               `line 1: "url" must be an address`,
		`{"url": "http://localhost:99999"}`:                `line 1: "url" has the port 99999`,
		`{"url": "example.test/shop"}`:                     `"url" names "example.test/shop": no such file`,
		`{"url": "my pages"}`:                              `"url" names "my pages/index.html": no such file`,
		`{"url": "index.html", "command": "run"}`:          `"command" and "url" cannot both be given`,
		`{"url": "http://localhost:3000"}`:                 `there is no "serve"`,
		`{"serve": "npm start"}`:                           `"serve" needs a "url" on localhost`,
		`{"serve": "npm start", "url": "index.html"}`:      `"serve" needs a "url" on localhost`,
		`{"serve": "npm start", "url": "http://app.test"}`: `"serve" needs a "url" on localhost`,
		`{"serve": " "}`:                                   `line 1: "serve" names no command`,
		`{"serve": []}`:                                    `line 1: "serve" names no command`,
		`{"serve": true}`:                                  `line 1: "serve" must be a command line`,
		`{"serve": ["a", "\u0000"]}`:                       `line 1: "serve" has a NUL`,
	} {
		if _, err := Load(site(t, manifest)); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error is %v, want %s", manifest, err, want)
		}
	}
}

func TestServerIsAwaitedOnThePortOfAnyLocalAddress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		address := rapid.StringMatching(`(https?://)?(localhost|LOCALHOST|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):[1-9]\d{0,3}(/[\pL:@./]*)?(\?[\w=&:/]*)?`).Draw(t, "address")
		var p Page
		if err := p.UnmarshalText([]byte(address)); err != nil || !p.isLocal() || p.isFile() || !strings.HasSuffix(string(p), address) {
			t.Fatalf("%q was read as %q: %v", address, p, err)
		}
		if !strings.Contains(address, ":"+(&App{Manifest: Manifest{URL: p}}).commandLine(DefaultWindowTimeout)[4]) {
			t.Fatalf("%q has the port %d", address, p.port())
		}
	})
}

func FuzzPage(f *testing.F) {
	f.Add("localhost:3000/a?b#c")
	f.Add("./a%20b/../index.html")
	f.Fuzz(func(t *testing.T, text string) {
		var p, again Page
		if p.UnmarshalText([]byte(text)) != nil {
			return
		}
		u, err := url.Parse(string(p))
		if err != nil || p.isFile() && inside(u.Path) != nil || !p.isFile() && !strings.HasPrefix(u.Scheme, "http") {
			t.Errorf("%q was accepted: %v", text, err)
		}
		if stored, _ := json.Marshal(p); json.Unmarshal(stored, &again) != nil {
			t.Errorf("%s cannot be read back", stored)
		}
	})
}
