//go:build linux

package netcmd

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/gateway/origin"
	"github.com/agentbox/agentbox/internal/testenv"
)

// Each script has a server on $PORT and $TLS that says whether it got the key.
func TestScripts(t *testing.T) {
	testenv.Scripts(t, testscript.Params{
		Setup: func(env *testscript.Env) error {
			dirs, err := home.At(env.Getenv("AGENTBOX_HOME"))
			if err != nil {
				return err
			}
			server, err := origin.Start(dirs, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprintln(w, "hello", r.Header.Get("X-Key") == "the-real-key", r.Header.Get("X-Key"))
			}))
			if err == nil {
				env.Defer(server.Close)
				env.Setenv("PORT", server.Port)
				env.Setenv("TLS", server.TLSPort)
			}
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"visit": visit},
	})
}

// visit prints what the first port in the last command's JSON answers, and sets $AT to its address.
func visit(ts *testscript.TestScript, _ bool, _ []string) {
	var ports []gateway.Port
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &ports))
	ts.Setenv("AT", ports[0].Host.String())
	reply, err := http.Get("http://" + ports[0].Host.String())
	ts.Check(err)
	defer reply.Body.Close()
	_, _ = io.Copy(ts.Stdout(), reply.Body)
}
