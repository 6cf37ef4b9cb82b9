package devcontainer

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

// composeProject has .devcontainer/compose.yml, whose service app is the dev container.
func composeProject(t testing.TB, members, compose string, files ...string) *project {
	config := `{"dockerComposeFile": "compose.yml", "service": "app", ` + members + `}`
	return newProject(t, append([]string{configFile, config, ".devcontainer/compose.yml", compose}, files...)...)
}

// services returns those that Compose inside is given.
func services(c *Container) map[string]map[string]any {
	var project struct{ Services map[string]map[string]any }
	if c.Services != nil {
		_, text, _ := strings.Cut(c.Services[0].Script, `printf '%s\n' '`)
		must(0, json.NewDecoder(strings.NewReader(text)).Decode(&project))
	}
	return project.Services
}

func compact(value any) string { return string(must(json.Marshal(value))) }

func TestAServiceThatSharesTheNetworkIsOnLocalhost(t *testing.T) {
	p := composeProject(t, `"workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}", "forwardPorts": ["db:5432", "cache:6379", "nobody:1"]`, `
services:
  app:
    build: {context: .., dockerfile: .devcontainer/Dockerfile, args: [VARIANT=9]}
    env_file: [.env]
    environment: {USER_NAME: "${USER_NAME}-2", PRICE: $$5}
    volumes: ["../..:/workspaces:cached", "sockets:/run/db", "${HOME:-/x}/.aws:/root/.aws"]
    command: sleep infinity
    network_mode: service:db
    cap_add: [SYS_PTRACE]
  db:
    image: postgres
    hostname: pg
    ports: ["8080:3000"]
    env_file: .env
    volumes: ["data:/data", "./init.sql:/init/init.sql:ro", "/etc:/host", "sockets:/sockets"]
  cache: {image: redis, depends_on: [app, db], networks: {back: {aliases: [redis]}}}
volumes: {data: {driver_opts: {device: /home}}, sockets: null}
`, ".devcontainer/Dockerfile", "ARG VARIANT\nFROM base:$VARIANT", ".devcontainer/.env", "USER_NAME=me\nWORD='a$b\nc'\n")
	p.host["HOME"] = "/home/me"
	c := p.build()
	equal(t, "the image", p.pulled, []string{"base:9"})
	includes(t, "the variables", c.Env, "USER_NAME=me-2", "PRICE=$5", "WORD=a$b\nc", "NO_PROXY=app,cache,db,pg,redis")
	equal(t, "the links", c.Links, []Link{{"/workspaces/shop", "/src/shop"}})
	equal(t, "the ports", c.Setup.Ports, []kit.Port{{Kit: Name, Port: 5432}, {Kit: Name, Port: 6379}, {Kit: Name, Port: 3000}})
	equal(t, "what was skipped", c.Setup.Skipped[0].What, "the bind mount at /root/.aws, the port nobody:1, app.cap_add, the bind mount at /host of db")
	equal(t, "the entrypoints", len(c.Entrypoints), 0)
	equal(t, "db", compact(services(c)["db"]), `{"depends_on":{},"environment":{"USER_NAME":"me","WORD":"a$$b\nc"},`+
		`"extra_hosts":{"app":"127.0.0.1","cache":"172.30.254.3","db":"127.0.0.1","pg":"127.0.0.1","redis":"172.30.254.3"},"image":"postgres","network_mode":"host",`+
		`"volumes":[{"read_only":false,"source":"data","target":"/data","type":"volume"},`+
		`{"bind":{"create_host_path":true},"read_only":true,"source":"/src/shop/.devcontainer/init.sql","target":"/init/init.sql","type":"bind"},`+
		`{"bind":{"create_host_path":true},"read_only":false,"source":"/run/db","target":"/sockets","type":"bind"}]}`)
	equal(t, "cache", compact(services(c)["cache"]), `{"depends_on":{"db":{"condition":"service_started"}},"environment":{},`+
		`"extra_hosts":{"app":"172.30.254.1","cache":"172.30.254.3","db":"172.30.254.1","pg":"172.30.254.1","redis":"172.30.254.3"},"image":"redis",`+
		`"networks":{"default":{"ipv4_address":"172.30.254.3"}},"ports":["127.0.0.1:6379:6379"],"volumes":[]}`)
	if asked := strings.Join(p.asked, "\n"); strings.Contains(asked, "HOME") || !strings.Contains(asked, "the services db, cache (") {
		t.Errorf("it asked for:\n%s", asked)
	}
}

func TestComposeFilesAreMerged(t *testing.T) {
	p := composeProject(t, `"dockerComposeFile": ["../compose.yml", "compose.yml"]`, `
services:
  app: {command: serve "a b", environment: [B=over], env_file: more.env, ports: [2], user: "1001:1001"}
`, "compose.yml", `
include: [ops/db.yml]
services:
  app: {extends: {file: ops/base.yml, service: base}, command: [old], environment: {A: a, B: b}, ports: [1]}
`, "ops/base.yml", "services: {base: {image: base, env_file: base.env}}", "ops/base.env", "A=file\nC=c", "more.env", "D=d",
		"ops/db.yml", "services: {db: {build: db}}")
	c := p.build()
	includes(t, "the variables", c.Env, "A=a", "B=over", "C=c", "D=d")
	equal(t, "the ports", c.Setup.Ports, []kit.Port{{Kit: Name, Port: 1}, {Kit: Name, Port: 2}})
	equal(t, "the command", []any{c.Entrypoints[0].User, c.Entrypoints[0].Script, c.Entrypoints[0].Background}, []any{"agent", "cd '/src/shop' && exec 'serve' 'a b'", true})
	equal(t, "db's build", compact(services(c)["db"]["build"]), `{"args":{},"context":"/src/shop/ops/db"}`)
}

func TestOnlyTheServicesAskedForRun(t *testing.T) {
	const compose = `
services:
  app: {image: x, depends_on: [db]}
  db: {image: x}
  web: {image: x, links: ["api:backend"]}
  api: {image: x}
  extra: {image: x}
  debug: {image: x, profiles: [debug]}
`
	for members, want := range map[string]string{``: "api db extra web", `"runServices": ["web", "debug"]`: "api db debug web", `"runServices": ["app"]`: "db"} {
		equal(t, members, strings.Join(slices.Sorted(maps.Keys(services(composeProject(t, members, compose).build()))), " "), want)
	}
	if c := composeProject(t, ``, "services: {app: {image: x}}").build(); c.Setup.Docker || c.Setup.Rules != nil {
		t.Errorf("a service alone got %+v", c.Setup)
	}
}

func TestTheHostsValuesCanBeTakenOutAgain(t *testing.T) {
	p := composeProject(t, `"postCreateCommand": "login ${localEnv:KEY}"`, "services: {app: {image: x, environment: [KEY]}, db: {image: x, environment: [KEY]}}")
	p.host["KEY"] = "open'$\"<sesame"
	c := p.build()
	if bare := compact(c.WithoutSecrets()) + compact(c.Blank(c.Env...)); strings.Contains(bare, "sesame") || strings.Count(compact(c), "sesame") != 3 {
		t.Errorf("%s\nbecame %s", compact(c), bare)
	}
}

func TestMistakesInComposeNameTheirPlace(t *testing.T) {
	for compose, want := range map[string]string{
		"services:\n  web: {image: x}":                             configFile + " line 1: service: must name a service",
		"services:\n  app: {}":                                     "compose.yml line 2: services.app: has neither",
		"services:\n  app:\n    image: ${TAG:?set it}":             "compose.yml line 3: services.app.image: required variable TAG is missing a value: set it",
		"services:\n  app: {image: x, depends_on: [db]}":           `compose.yml line 2: services.app.depends_on[0]: names the service "db"`,
		"services:\n  app: {extends: app}":                         "compose.yml line 2: services.app.extends: goes in a circle",
		"include: [compose.yml]":                                   "compose.yml line 1: include[0]: goes more than the limit",
		"services:\n  app: {image: x}\n  'a b': {image: x}":        "compose.yml line 3: services.a b: is not a host's name",
		"services:\n  app: {image: x}\n  b: {volumes: ['v:/v']}":   "compose.yml line 3: services.b.volumes[0]: names a volume",
		"services:\n  app: {image: x, env_file: bad.env}":          ".devcontainer/bad.env: line 2 is not NAME=value",
		"services:\n  app: {image: x, env_file: doubling.env}":     "expand to more than the limit",
		"services:\n  app: {image: x, env_file: unterminated.env}": "line 2 has a quote that is never closed",
	} {
		p := composeProject(t, ``, compose, ".devcontainer/bad.env", "A=1\nsesame (open)", ".devcontainer/unterminated.env", "A=1\nB='sesame\n",
			".devcontainer/doubling.env", "A=12345678\n"+strings.Repeat("A=$A$A\n", 60))
		if _, err := p.try(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s\ngot %v, want %q", compose, err, want)
		}
	}
}
