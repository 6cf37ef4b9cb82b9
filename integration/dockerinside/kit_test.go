//go:build integration

package dockerinside

import "testing"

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
