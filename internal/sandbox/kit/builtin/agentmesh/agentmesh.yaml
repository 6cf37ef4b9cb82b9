# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: mixin
displayName: Agent mesh
description: Joins the sandbox to an agentbox mesh, and gives its coding agents the mesh's tools.
licenses: [Apache-2.0]
version: "1.0.0"
provides: [agentmesh]

args:
  controlPlane:
    required: true
    env: AGENTMESH_CONTROL_PLANE
    pattern: '[A-Za-z0-9.-]+(:[0-9]{1,5})?'
    description: The control plane, as HOST or HOST:PORT
  token:
    required: true
    env: AGENTMESH_BOOTSTRAP_TOKEN
    description: A single-use token from `agentbox mesh token create`; give it in --kit-args-file
  labels:
    default: ""
    env: AGENTMESH_LABELS
    pattern: '( *[A-Za-z0-9_.-]{1,63} *=[^,="\\]{1,255}(,|$))*'
    description: The node's labels, such as site=laptop,team=ml

capabilities:
  - type: agentbox/mesh-node@1

  - type: agentbox/secret-args@1
    config:
      names: [token]
      spentWhen: /home/agent/.agentmesh/credential

  - type: com.docker.sandbox/network-policy@1
    config:
      runtime:
        allow: ["${{ kit.args.controlPlane }}"]

  # At startup rather than install, so that it comes after whatever a workload's
  # own install hook does to the agent's settings.
  - type: com.docker.sandbox/lifecycle@1
    config:
      startup:
        - command: [/usr/local/bin/agentbox-node, startup]
          user: "1000"
          env: [AGENTMESH_CONTROL_PLANE, AGENTMESH_BOOTSTRAP_TOKEN, AGENTMESH_LABELS]
          description: Start the mesh node and register it with the coding agents

  - type: com.docker.sandbox/agent-context@1
    optional: true
    config:
      contentFile: ./agentmesh-context.md
