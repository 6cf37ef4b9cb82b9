package server_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
)

func TestALeaseIsUsableWithHTTPAlone(t *testing.T) {
	s := servertest.Start(t, server.Options{})
	var lease server.Record
	created := expect(t, s, "one", "POST /v1/leases", "\ufeff"+`{"duration": "10m", "image": {"desktop": true}, "metadata": {"job": "7"}}`+"\r\n", 200, `"job":"7"`)
	is(t, json.Unmarshal([]byte(created), &lease), nil)
	do := func(route, body string, status int, part string) string {
		t.Helper()
		return expect(t, s, "one", strings.Replace(route, " ", " /v1/leases/"+lease.ID, 1), body, status, part)
	}
	do("POST /env", `["WHO=me"]`, 204, "")
	do("POST /commands", `{"args": ["sh", "-c", "cat; echo $WHO; exit 3"], "stdin": "hi "}`, 200, `"stdout":"hi me\n"`)
	do("POST /commands?encoding=base64", `{"args": ["printf", "\\377"]}`, 200, `"stdout":"/w=="`)
	do("POST /commands", `{"args": ["sleep", "30"], "timeout": "20ms"}`, 200, `"timed_out":true`)
	do("POST /commands", `{"args": ["missing"]}`, 404, "missing")
	background := func(script string) string {
		return "/commands/" + strings.Trim(do("POST /commands", `{"args": ["sh", "-c", "`+script+`"], "background": true}`, 200, ""), "{\"id:}\n")
	}
	do("GET "+background("echo early"), "", 200, `"stdout":"early\n"`)
	do("DELETE "+background("sleep 30"), "", 200, "SIGKILL")
	do("GET /commands", "", 200, `"exited":true`)

	do("PUT /file?path=a/b%20c&mode=755", "text", 204, "")
	do("GET /stat?path=a/b%20c", "", 200, `"mode":493`)
	do("PUT /archive?path=copy", do("GET /archive?path=a", "", 200, "text"), 204, "")
	do("GET /file?path=copy/b%20c", "", 200, "text")
	do("DELETE /file?path=a", "", 204, "")
	do("DELETE /file", "", 400, "no path")
	do("GET /file?path=a/b%20c", "", 404, "no_file")
	do("GET /file?path=/etc/passwd", "", 403, "outside")
	do("GET /files?dir=/etc", "", 200, "passwd")

	do("POST /commands", `{"args": ["sh", "-c", "git init -q && git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m first"]}`, 200, `"exit_code":0`)
	do("GET /git/log", "", 200, "first")
	do("GET /git/status", "", 200, "copy")
	do("GET /git/changes", "", 200, "copy/b c")
	do("GET /git/diff", "", 200, "+text")

	do("GET /desktop/screenshot", "", 409, "no_desktop")
	do("POST /desktop", `{"width": 320, "height": 240}`, 200, "320")
	do("POST /desktop/actions", `[{"type": "click", "x": 5, "y": 5}]`, 204, "")
	do("POST /desktop/actions", `[{"type": "click", "x": 500, "y": 5}]`, 400, "invalid_action")
	do("GET /desktop/screenshot", "", 200, "PNG")
	do("GET /desktop/windows", "", 200, "[]")

	do("POST /renew", `{"duration": "25h"}`, 429, "the longest lease is 24h")
	do("POST /renew", `{"duration": "2h"}`, 200, lease.ID)
	do("DELETE ", "", 204, "")
	do("GET ", "", 404, "no_lease")
}

func TestBadOrdersNameTheirCause(t *testing.T) {
	s := servertest.Start(t, server.Options{})
	for body, cause := range map[string]string{
		`{"duration": 60}`:             `want one like`,
		`{"limits": {"memory": "1g"}}`: "limits.memory cannot be a JSON string",
		`{"limits": {"memory": -1}}`:   "want at least",
		`{"imgae": {}}`:                "imgae",
		`{"keep": "a"}`:                "keeps no sandbox",
		`{"provider": "moon"}`:         "local",
		`{} {}`:                        "more follows",
		`{"task": `:                    "unexpected EOF",
		`{"metadata": {"a": "` + strings.Repeat("a", 1<<16) + `"}}`: "64KiB",
	} {
		expect(t, s, "one", "POST /v1/leases", body, 400, cause)
	}
	expect(t, s, "one", "POST /v1/leases", strings.Repeat(" ", 4<<20+1), 413, "4MiB")
	expect(t, s, "one", "GET /v1/leases/%00", "", 404, "no_lease")
	expect(t, s, "one", "GET /v1/lease", "", 404, "openapi.json")
}
