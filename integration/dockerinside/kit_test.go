//go:build integration

package dockerinside

import (
	"strings"
	"testing"
)

func TestKitGetsAnEngineForItsStartupHooks(t *testing.T) {
	t.Parallel()
	u := newUser(t, 0)
	u.host(`mkdir ../engine; printf %s "$1" >../engine/engine.yaml`, `
schemaVersion: "3"
kind: mixin
requires: [deb/docker-ce]
capabilities:
  - {type: com.docker.sandbox/dockerd@1, optional: true}
  - {type: com.docker.sandbox/privileged@1}
  - type: com.docker.sandbox/lifecycle@1
    config: {startup: [{command: "curl -sS --unix-socket /var/run/docker.sock http://localhost/_ping >~/ping"}]}
`)
	u.equal(u.host(`agentbox run shell --rm --yes --kit ../engine -- cat /home/agent/ping`), "OK")
}

func TestWithoutRealUsersNothingIsBuiltForDocker(t *testing.T) {
	t.Parallel()
	u := newUser(t, 0)
	const refusal = "it needs real users"
	said, _ := u.try(`AGENTBOX_USERS=emulated AGENTBOX_IMAGES=$TOP/empty agentbox create shell --docker 2>&1`)
	if !strings.Contains(said, refusal) || u.host(`find "$TOP" -path '*/empty/layers/*'`) != "" {
		t.Errorf("got %q, want a refusal before any layer is built", said)
	}
	for optional, want := range map[string]string{"true": "ran", "false": "the kit requires"} {
		said, _ := u.try(`mkdir -p ../engine; printf %s "$1" >../engine/engine.yaml
			AGENTBOX_USERS=emulated agentbox run shell --rm --yes --kit ../engine -- echo ran 2>&1`,
			`{schemaVersion: "3", kind: mixin, capabilities: [{type: com.docker.sandbox/dockerd@1, optional: `+optional+`}]}`)
		if !strings.Contains(said, refusal) || !strings.Contains(said, want) {
			t.Errorf("with optional: %s, got %q, want the reason and %q", optional, said, want)
		}
	}
}

func TestSetGivesAndWithdrawsTheEngine(t *testing.T) {
	t.Parallel()
	u := newUser(t, 0)
	const ask = `curl -s --unix-socket /var/run/docker.sock http://localhost/_ping || echo none`
	u.host(`mkdir ../engine ../other; printf %s "$1" >../engine/engine.yaml; printf %s "$2" >../other/other.yaml
		agentbox create shell . "$TOP/reference:ro" --name box --yes`,
		`{schemaVersion: "3", kind: mixin, capabilities: [{type: com.docker.sandbox/dockerd@1}]}`, `{schemaVersion: "3", kind: mixin}`)
	u.prints("none", ask)
	u.host(`agentbox set box --docker`)
	u.prints("OK", ask)
	u.host(`agentbox set box --rm-docker`)
	u.prints("none", ask)

	u.host(`agentbox set box --yes --kit ../engine --kit ../other`)
	for _, flags := range []string{"--rm-docker", "--rm-docker --rm-kit other"} {
		if said, err := u.try(`agentbox set box $1 2>&1`, flags); err == nil || !strings.Contains(said, "kits asks for Docker") {
			t.Fatalf("set %s said %q, want a refusal, since the engine would stay", flags, said)
		}
	}
	u.host(`agentbox set box --rm-docker --rm-kit engine`)
	u.prints("none", ask)
}
