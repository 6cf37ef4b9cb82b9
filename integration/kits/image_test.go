//go:build integration

package kits

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
)

// likeAlpine has only busybox and musl: no glibc, bash, git or certificates. Its Node.js is a
// stand-in, and its LD_LIBRARY_PATH leads to a libc that no program could load.
const likeAlpine = `FROM agentbox/base AS parts
RUN apt-get update -qq && apt-get install -qq --no-install-recommends busybox-static musl
RUN <<END
set -e
mkdir /root/fs && cd /root/fs
mkdir -p bin sbin lib usr/bin usr/sbin etc/profile.d home/node opt/project/bin opt/project/lib
cp /bin/busybox bin/ && cp -L /lib/ld-musl-* lib/
for name in $(busybox --list-full); do [ -e "$name" ] || ln -s /bin/busybox "$name"; done
printf 'root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n' >etc/passwd
printf 'root:x:0:\nnode:x:1000:\n' >etc/group
printf 'export PATH=/usr/bin:/bin\nfor f in /etc/profile.d/*.sh; do . "$f"; done\n' >etc/profile
printf '#!/bin/sh\necho v1.own\n' >opt/project/bin/node && chmod +x opt/project/bin/node
echo broken >opt/project/lib/libc.so.6
END
FROM scratch
COPY --from=parts /root/fs /
ENV PATH=/opt/project/bin:/usr/sbin:/usr/bin:/sbin:/bin LD_LIBRARY_PATH=/opt/project/lib STAGE=dev
USER node
ENTRYPOINT ["false"]
`

const debian12 = `FROM agentbox/base:bookworm
RUN apt-get update -qq && apt-get install -qq --no-install-recommends nodejs
ENV STAGE=dev
USER root
ENTRYPOINT ["false"]
`

// onEachImage runs a test with the flags for each image, and what "node --version" starts with there.
func onEachImage(t *testing.T, agent string, test func(u *user, flags []string, node string)) {
	for name, image := range map[string][2]string{"musl": {likeAlpine, "v1.own"}, "debian12": {debian12, "v18."}} {
		t.Run(agent+"/"+name, func(t *testing.T) {
			if name == "debian12" && !*allAgents {
				t.Skip("needs -all-agents")
			}
			test(newUser(t), []string{"--image", write(t.TempDir(), "Dockerfile", image[0])}, image[1])
		})
	}
}

func TestAgentWorksOnAnImageOfTheUsers(t *testing.T) {
	for agent, service := range map[string]string{"claude": "anthropic", "codex": "openai", "opencode": "anthropic"} {
		onEachImage(t, agent, func(u *user, image []string, node string) {
			api := &model{key: "sk-" + rand.Text(), script: `sed -i s/old/new/ note && git commit -qam Edit && echo "found-$STAGE-$(node --version)"`}
			run := append(u.standIn(agent, api), image...)
			u.run(api.key, "secret", "set", service)
			u.env = append(u.env, "GIT_CONFIG_GLOBAL="+write(u.TempDir(), "config", "[user]\nname = Ada\nemail = ada@example.com\n")+"/config")
			write(u.dir, "note", "old\n")
			for _, git := range []string{"init", "add ."} {
				must(exec.Command("git", append([]string{"-C", u.dir}, strings.Fields(git)...)...).Output())
			}
			said, log, status := u.run("", append(run, "--prompt", "Update the note")...)
			if status != 0 || !strings.Contains(said, "All done") || strings.Contains(log, "setlocale") || strings.Contains(log, ": hook ") {
				u.Fatalf("the turn ended with status %d and %q\n%s", status, said, log)
			}
			if sent := api.received(); !strings.Contains(sent, "found-dev-"+node) || !strings.Contains(sent, "agentbox sandbox") {
				u.Errorf("the model got no guidance, or not the image's variable and Node.js, in ...%s", sent[max(0, len(sent)-1500):])
			}
			if got := string(must(exec.Command("git", "-C", u.dir, "show", "HEAD:note").Output())); got != "new\n" {
				u.Errorf("the commit has %q", got)
			}
		})
	}
}

func TestAgentOnAnImageOfTheUsersReachesItsVendor(t *testing.T) {
	for agent, service := range map[string]string{"gemini": "google", "copilot": "copilot", "droid": "droid"} {
		onEachImage(t, agent, func(u *user, image []string, _ string) {
			key := "key-" + rand.Text()
			var presented atomic.Bool
			run := u.standIn(agent, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				presented.CompareAndSwap(false, strings.Contains(fmt.Sprint(r.Header), key))
				w.WriteHeader(http.StatusUnauthorized)
			}))
			u.run(key, "secret", "set", service)
			if _, said, _ := u.run("", append(append(run, image...), "--prompt", "Hello")...); !presented.Load() {
				u.Errorf("no request had the key\n%s", said)
			}
		})
	}
}

func TestAgentOnAnImageOfTheUsersTakesACheckpointBeforeItsTurn(t *testing.T) {
	u := newUser(t)
	api := &model{key: "sk-" + rand.Text(), script: "true"}
	run := u.standIn("claude", api)
	u.run(api.key, "secret", "set", "anthropic")
	image := write(t.TempDir(), "Dockerfile", likeAlpine)
	create := append([]string{"create", "claude", ".", "--yes", "--image", image}, run[4:]...)
	u.ok(create...)
	u.ok("exec", "claude", "sh", "-c", "echo >draft; claude --dangerously-skip-permissions -p Hello")
	u.wantTurnCheckpoint()

	if _, said, status := u.run("", "set", "claude", "--package", "jq"); status != 2 || !strings.Contains(said, "no apt") {
		t.Errorf("a package on an image without apt gave status %d and %q", status, said)
	}
	must(0, os.RemoveAll(image))
	u.ok("set", "claude", "--yes", "--kit", write(t.TempDir()+"/extra", "extra.yaml", "schemaVersion: \"3\"\nkind: mixin\nbuild: |\n  FROM scratch\n  ENV EXTRA=1\n"))
	u.prints("1 dev v1.own", "exec", "claude", "sh", "-c", "claude --version >/dev/null && echo $EXTRA $STAGE $(node --version)")
}
