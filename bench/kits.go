//go:build linux

package main

import (
	"os"
	"testing/fstest"
	"time"
)

// benchKit has some of everything that a kit can bring, except hooks.
const benchKit = `schemaVersion: "3"
kind: mixin
args:
  server: {required: true, env: SERVER, pattern: '[a-z.]+'}
build: |
  FROM scratch
  COPY --chmod=0755 tool /usr/local/bin/
capabilities:
  - type: com.docker.sandbox/network-policy@1
    config: {runtime: {allow: ["${{ kit.args.server }}"]}}
  - type: com.docker.sandbox/credential@1
    optional: true
    config: {service: github, phase: runtime, apiKey: {name: TOOL_TOKEN}}
  - type: com.docker.sandbox/lifecycle@1
    config: {files: [{path: /home/agent/.toolrc, content: "server=${{ kit.args.server }}"}]}
  - type: com.docker.sandbox/agent-context@2
    config: {directory: /home/agent/.tool, filename: AGENTS.md, content: Use the tool.}
`

func kits(b *bench) error {
	dir := b.dir + "/kit"
	if err := os.CopyFS(dir, fstest.MapFS{"kit.yaml": {Data: []byte(benchKit)}, "tool": {Data: make([]byte, 1<<20)}}); err != nil {
		return err
	}
	withKit := []string{"--kit", dir, "--kit-arg", "server=tool.test", "--yes"}
	err := b.compare("`run shell --rm -- true` with a cached kit", 41, addsAtMost(10*time.Millisecond),
		contender{do: b.agentbox(append(append([]string{"run", "shell", "--rm"}, withKit...), "--", "true")...)},
		contender{name: "without it", do: b.agentbox("run", "shell", "--rm", "--", "true")})
	if err != nil {
		return err
	}
	err = inOrder(
		b.agentbox(append([]string{"create", "shell", "--name", "with-kit"}, withKit...)...),
		b.agentbox("create", "shell", "--name", "without-kit"),
		b.agentbox("stop", "with-kit", "without-kit"))
	if err != nil {
		return err
	}
	return b.compare("`start` of a kept sandbox with a kit", 21, addsAtMost(10*time.Millisecond),
		contender{do: b.agentbox("start", "with-kit"), after: b.agentbox("stop", "with-kit")},
		contender{name: "without it", do: b.agentbox("start", "without-kit"), after: b.agentbox("stop", "without-kit")})
}
