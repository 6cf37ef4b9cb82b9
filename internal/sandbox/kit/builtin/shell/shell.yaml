# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
displayName: Shell
description: Debian with bash, git and curl.
provides: [shell]
build: |
  FROM agentbox/base
  CMD ["bash"]
