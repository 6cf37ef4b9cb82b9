package devcontainer

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

func TestTheFileIsFoundWherePeopleKeepIt(t *testing.T) {
	for _, test := range []struct {
		files       []string
		named, want string
	}{
		{[]string{configFile, ".devcontainer.json", ".devcontainer/a/devcontainer.json"}, Default, configFile},
		{[]string{".devcontainer.json", ".devcontainer/a/devcontainer.json"}, Default, ".devcontainer.json"},
		{[]string{".devcontainer/a/devcontainer.json"}, Default, ".devcontainer/a/devcontainer.json"},
		{[]string{configFile, ".devcontainer/a/devcontainer.json"}, ".devcontainer/a", ".devcontainer/a/devcontainer.json"},
		{[]string{configFile, "api/" + configFile}, "api", "api/" + configFile},
		{[]string{"tools/other.json"}, "tools/other.json", "tools/other.json"},
	} {
		p := newProject(t)
		for _, name := range test.files {
			p.write(name, `{"image": "x"}`)
		}
		p.File = test.named
		config := must(Load(p.Project))
		config.Close()
		equal(t, "the file", config.File(), filepath.Join(p.Folder, test.want))
	}
	newProject(t, "README", "").fails("has no dev container")
	newProject(t, ".devcontainer/a/devcontainer.json", "", ".devcontainer/b/devcontainer.json", "").fails("several dev containers: .devcontainer/a, .devcontainer/b")
}

func TestAFolderIsPointedOutOnce(t *testing.T) {
	dirs, p := must(home.At(t.TempDir())), newProject(t, "README", "")
	seen := []bool{FirstSight(dirs, p.Folder)}
	p.write(".devcontainer.json", "{}")
	seen = append(seen, FirstSight(dirs, p.Folder), FirstSight(dirs, p.Folder), FirstSight(dirs, newProject(t, configFile, "{}").Folder))
	equal(t, "first sights", seen, []bool{false, true, false, true})
}

func TestTheFileIsReadAsPeopleSaveIt(t *testing.T) {
	const text = "// a comment\n{\n\t\"image\": \"old\", /* more */\n\t\"image\": \"x//y\",\n\t\"forwardPorts\": [80,],\n} // the end"
	var utf16 strings.Builder
	for _, c := range text {
		utf16.WriteString(string(c) + "\x00")
	}
	for _, saved := range []string{text, "\uFEFF" + text, strings.ReplaceAll(text, "\n", "\r\n"), "\xff\xfe" + utf16.String()} {
		p := newProject(t, configFile, saved)
		equal(t, "the ports", p.build().Setup.Ports, []kit.Port{{Kit: Name, Port: 80}})
		equal(t, "the image", p.pulled, []string{"x//y"})
	}
}

func TestMistakesNameTheirPlace(t *testing.T) {
	for member, want := range map[string]string{
		`"forwardPorts": [1, 70000]`:               "line 3: forwardPorts[1]: must have a port from 1 to 65535",
		`"appPort": "80:http"`:                     "line 3: appPort: must be PORT or HOSTPORT:PORT",
		`"appPort": "1-300"`:                       "line 3: appPort: makes more than the limit of 256 ports",
		`"remoteEnv": {"A": []}`:                   "line 3: remoteEnv.A: must be a string",
		`"remoteEnv": {"A=B": "c"}`:                "line 3: remoteEnv.A=B: is not the name of a variable",
		`"containerEnv": {"A": "\u0000"}`:          "line 3: containerEnv.A: has a NUL",
		`"postCreateCommand": {"a": {"b": "c"}}`:   "line 3: postCreateCommand.a: must be a string or a list",
		`"mounts": ["source=a"]`:                   "line 3: mounts[0]: needs target=PATH",
		`"workspaceFolder": "src"`:                 "line 3: workspaceFolder: needs an absolute path",
		`"userEnvProbe": "yes"`:                    "line 3: userEnvProbe: must be none",
		`"features": []`:                           "line 3: features: must be an object",
		`"features": {"git": {}}`:                  "line 3: features.git: is not a feature's reference",
		`"features": {"http://f.test/f.tgz": {}}`:  "is not a feature's reference",
		`"build": {"dockerfile": "Missing"}`:       "line 3: build.dockerfile: .devcontainer/Missing: file does not exist",
		`"remoteUser": "a" "b"`:                    "line 3, column",
		`"name": ` + strings.Repeat("[", 10_001):   "more than the limit of 10000 opening brackets",
		`"name": "` + strings.Repeat("a", maxFile): "limit",
	} {
		_, err := newProject(t, configFile, "{\n\"image\": \"x\",\n"+member+"\n}").try()
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), configFile) || fault.Status(err) != fault.StatusInput {
			t.Errorf("%.60s: got %.200v, want bad input with the file and %q", member, err, want)
		}
	}
	newProject(t, configFile, "{}").fails(`has none of "image"`)
}

func TestNoPathLeadsOutOfTheFolder(t *testing.T) {
	const compose = `{"dockerComposeFile": "compose.yml", "service": "app"}`
	for name, files := range map[string][]string{
		"the file":          {configFile, "-> ../../out/devcontainer.json"},
		"its folder":        {".devcontainer", "-> ../out"},
		"a Dockerfile":      {configFile, `{"build": {"dockerfile": "../../out/Dockerfile", "context": "."}}`},
		"a linked one":      {configFile, `{"dockerFile": "Dockerfile"}`, ".devcontainer/Dockerfile", "-> ../../out/Dockerfile"},
		"a context":         {configFile, `{"build": {"dockerfile": "Dockerfile", "context": "../../out"}}`, ".devcontainer/Dockerfile", "FROM x"},
		"a linked context":  {configFile, `{"build": {"dockerfile": "Dockerfile", "context": "c"}}`, ".devcontainer/Dockerfile", "FROM x", ".devcontainer/c", "-> ../../out"},
		"a feature":         {configFile, `{"image": "x", "features": {"../../out": {}}}`},
		"a linked feature":  {configFile, `{"image": "x", "features": {"./f": {}}}`, ".devcontainer/f", "-> ../../out"},
		"a Compose file":    {configFile, `{"dockerComposeFile": "../../out/compose.yml", "service": "app"}`},
		"an include":        {configFile, compose, ".devcontainer/compose.yml", "include: [../../out/compose.yml]"},
		"extends":           {configFile, compose, ".devcontainer/compose.yml", "services: {app: {extends: {file: ../../out/compose.yml, service: app}}}"},
		"env_file":          {configFile, compose, ".devcontainer/compose.yml", "services: {app: {image: x, env_file: ../../out/env}}"},
		".env":              {configFile, compose, ".devcontainer/compose.yml", "services: {app: {image: x}}", ".devcontainer/.env", "-> ../../out/env"},
		"a service's build": {configFile, compose, ".devcontainer/compose.yml", "services: {app: {image: x}, db: {build: ../../out}}"},
		"a secret":          {configFile, compose, ".devcontainer/compose.yml", "{services: {app: {image: x}, db: {image: x, secrets: [s]}}, secrets: {s: {file: ../../out/env}}}"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, files...)
			p.write("../out/devcontainer.json", `{"image": "x"}`, "../out/Dockerfile", "FROM x", "../out/compose.yml", "services: {app: {image: x}}",
				"../out/env", "A=b", "../out/"+featureManifest, "{}", "../out/install.sh", "")
			p.fails("is outside the folder")
		})
	}
}

func TestAPipeIsNotWaitedFor(t *testing.T) {
	p := newProject(t, configFile, `{"dockerFile": "Dockerfile"}`)
	if err := syscall.Mkfifo(filepath.Join(p.Folder, ".devcontainer/Dockerfile"), 0o644); err != nil {
		t.Fatal(err)
	}
	p.fails("regular file")
}

func TestVariables(t *testing.T) {
	p := newProject(t, configFile, `{"image": "x", "workspaceFolder": "/w/${localWorkspaceFolderBasename}-1",
		"containerEnv": {"TOKEN": "${localEnv:TOKEN}", "URL": "${localEnv:UNSET:http://a:1}", "NONE": "${env:UNSET}", "N": 3},
		"remoteEnv": {"PATH": "${containerEnv:PATH}:${containerWorkspaceFolder}/bin", "OLD": null, "SAME": "${containerEnv:N}", "SHELLS": "${HOME} $A ${"},
		"initializeCommand": "echo ${localEnv:UNUSED}", "runArgs": ["${localEnv:UNUSED}"],
		"mounts": ["type=bind,source=${localEnv:UNUSED}/.ssh,target=/root/.ssh"]}`)
	p.host = map[string]string{"TOKEN": "${localEnv:UNUSED}", "UNUSED": "/home/me"}
	p.base.Env = []string{"PATH=/bin", "OLD=1"}
	equal(t, "the variables", p.build().Env, []string{
		"TOKEN=${localEnv:UNUSED}", "URL=http://a:1", "NONE=", "N=3", "PATH=/bin:/w/shop-1/bin", "SAME=3", "SHELLS=${HOME} $A ${",
	})
	equal(t, "the grants", p.asked, []string{"fetch the image x", "pass the value of your variable TOKEN"})
}

func TestNothingIsFetchedOrRunWithAnUnapprovedVariable(t *testing.T) {
	for name, files := range map[string][]string{
		"an image's name": {configFile, `{"image": "r.test/${localEnv:KEY}"}`},
		"a build arg":     {configFile, `{"build": {"dockerfile": "Dockerfile", "args": {"A": "${localEnv:KEY}"}}}`, ".devcontainer/Dockerfile", "FROM x\nRUN true"},
		"an option":       {configFile, `{"image": "x", "features": {"./f": {"a": "${localEnv:KEY}"}}}`, ".devcontainer/f/" + featureManifest, "{}"},
		"a default":       {configFile, `{"image": "x", "features": {"./f": {}}}`, ".devcontainer/f/" + featureManifest, `{"options": {"a": {"default": "${localEnv:KEY}"}}}`},
		"Compose":         {configFile, `{"dockerComposeFile": "c.yml", "service": "app"}`, ".devcontainer/c.yml", "services: {app: {image: x, environment: [KEY]}}"},
		"a volume's path": {configFile, `{"dockerComposeFile": "c.yml", "service": "app"}`, ".devcontainer/c.yml", "services: {app: {image: x}, db: {image: x, volumes: ['./$KEY:/d']}}"},
		".env":            {configFile, `{"dockerComposeFile": "c.yml", "service": "app"}`, ".devcontainer/c.yml", "services: {app: {image: $A}}", ".devcontainer/.env", "A=x$KEY"},
	} {
		p := newProject(t, append(files, ".devcontainer/f/install.sh", "")...)
		p.host["KEY"], p.refuse = "sesame", "variable KEY"
		if _, err := p.try(); !errors.Is(err, errRefused) || p.pulled != nil || p.steps != nil {
			t.Errorf("%s: got %v after pulling %q and %d steps", name, err, p.pulled, len(p.steps))
		}
		if asked := strings.Join(p.asked, "\n"); strings.Contains(asked, "sesame") {
			t.Errorf("%s: the prompt shows the value:\n%s", name, asked)
		}
	}
	p := newProject(t, configFile, `{"image": "x"}`)
	p.host["KEY"], p.refuse = "sesame", "variable KEY"
	p.base.Labels = map[string]string{metadataLabel: `{"remoteEnv": {"A": "${localEnv:KEY}"}}`}
	p.fails("refused")
}

func TestAHiddenFileIsPassedOnlyIfApproved(t *testing.T) {
	p := newProject(t, configFile, `{"dockerComposeFile": "c.yml", "service": "app"}`, ".devcontainer/c.yml", "services: {app: {image: x, env_file: [a, b, c]}}",
		".devcontainer/a", "A=1", ".devcontainer/b", "-> ../.env", ".env", "B=2", ".devcontainer/c", "-> ../.git/env", ".git/env", "C=3")
	p.hidden = []string{filepath.Join(p.Folder, ".env")}
	includes(t, "the variables", p.build().Env, "A=1", "B=2", "C=3")
	equal(t, "the grants", p.asked, []string{"fetch the image x", "pass what .env says, which is otherwise hidden", "pass what .git/env says, which is otherwise hidden"})
}

// runHooks runs hooks on this machine, in the project, and returns what they print.
func (p *project) runHooks(hooks ...kit.Hook) (string, error) {
	var printed strings.Builder
	for _, hook := range hooks {
		output, err := exec.Command("sh", "-c", strings.Replace(hook.Script, p.Target, p.Folder, 1)).CombinedOutput()
		if printed.Write(output); err != nil {
			return printed.String(), err
		}
	}
	return printed.String(), nil
}

func TestMetadataIsMergedAndCommandsRunInOrder(t *testing.T) {
	p := newProject(t, configFile, `{"image": "x", "features": {"./f": {}}, "remoteEnv": {"B": "config"}, "forwardPorts": [1, "localhost:2"], "appPort": ["0.0.0.0:80:3", "4/udp"],
		"postCreateCommand": ["echo", "config's $post; create"], "updateContentCommand": "echo update | cat", "onCreateCommand": "",
		"postStartCommand": "echo config start", "initializeCommand": "echo never", "customizations": {}}`,
		".devcontainer/f/install.sh", "", ".devcontainer/f/"+featureManifest,
		`{"postCreateCommand": "echo feature post", "postStartCommand": "exit 3", "entrypoint": "echo entry", "privileged": true, "remoteUser": "no", "description": "d"}`)
	p.base = image.Config{User: "daemon:daemon", Labels: map[string]string{metadataLabel: `[
		{"remoteUser": "first", "postCreateCommand": "echo image post", "remoteEnv": {"A": "image", "B": "image"}, "capAdd": ["SYS_PTRACE"]},
		{"remoteUser": "node", "onCreateCommand": "echo image create", "forwardPorts": [1, 5], "postStartCommand": "echo image start"}]`}}
	c := p.build()
	equal(t, "the output", must(p.runHooks(slices.Concat(c.Entrypoints, c.Create)...)), "entry\nimage create\nupdate\nimage post\nfeature post\nconfig's $post; create\n")
	if output, err := p.runHooks(c.Start...); output != "image start\n" || err == nil {
		t.Errorf("postStartCommand printed %q and ended with %v, want it to stop at the failure", output, err)
	}
	equal(t, "the users", []string{c.Entrypoints[0].User, c.Create[0].User}, []string{"daemon", "node"})
	includes(t, "the variables", c.Env, "A=image", "B=config")
	includes(t, "the feature's variables", p.steps[0].Env, "_REMOTE_USER=node", "_CONTAINER_USER=daemon")
	equal(t, "what was skipped", c.Setup.Skipped[0].What, "the port 4/udp, initializeCommand, privileged, capAdd")
	equal(t, "the grants", slices.Delete(p.asked, 6, 7)[2:], []string{
		"command echo update | cat", "command echo feature post", `command ["echo" "config's $post; create"]`, "command echo entry",
		"host **", "host mirror.test", "port 1", "port 5", "port 2", "port 3",
	})
}

func TestTheCommandsOfAnObjectRunAtOnce(t *testing.T) {
	p := newProject(t, configFile, `{"image": "x", "onCreateCommand": "mkfifo pipe", "postCreateCommand": {"read": ["cat", "pipe"], "write": "echo met >pipe", "it's bad": "exit 7"}}`)
	output, err := p.runHooks(p.build().Create...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 7 || output != "met\nit's bad failed\n" {
		t.Errorf("got %q and %v", output, err)
	}
}

func TestTheNetworkStaysClosedWithoutCommandsThatCreate(t *testing.T) {
	equal(t, "the rules", newProject(t, configFile, `{"image": "x", "postStartCommand": "true"}`).build().Setup.Rules, nil)
}

func TestMountsBecomeLinksOrFolders(t *testing.T) {
	for members, want := range map[string]string{
		``:                          "/src/shop [{/workspaces/shop /src/shop}] []",
		`"workspaceFolder": "/app"`: "/src/shop [{/workspaces/shop /src/shop} {/app /src/shop}] []",
		`"workspaceFolder": "/src"`: "/src/shop [{/workspaces/shop /src/shop}] []",
		`"workspaceFolder": "/workspaces/shop/api"`: "/src/shop/api [{/workspaces/shop /src/shop}] []",
		`"workspaceMount": "source=${localWorkspaceFolder}/api,target=/w,type=bind,consistency=cached", "workspaceFolder": "/w"`: "/src/shop/api [{/w /src/shop/api}] []",
		`"workspaceMount": "src=${localWorkspaceFolder},dst=/src/shop,type=bind", "workspaceFolder": "/src/shop"`:                "/src/shop [] []",
		`"mounts": [{"source": "h", "target": "/h"}, "target=${containerWorkspaceFolder}/node_modules,type=volume"]`:             "/src/shop [{/workspaces/shop /src/shop}] [/h /src/shop/node_modules]",
		`"mounts": ["source=/etc,target=/e,type=bind", "source=${localWorkspaceFolder}/../other,target=/o,type=bind"]`:           "/src/shop [{/workspaces/shop /src/shop}] [] the bind mount at /e, the bind mount at /o",
		`"mounts": ["source=${localWorkspaceFolder}/a,target=/workspaces/shop/b,type=bind"]`:                                     "/src/shop [{/workspaces/shop /src/shop}] [] the bind mount at /workspaces/shop/b",
		`"mounts": ["source=/var/run/docker.sock,target=/var/run/docker.sock,type=bind"]`:                                        "/src/shop [{/workspaces/shop /src/shop}] [] Docker",
	} {
		c := newProject(t, configFile, `{"image": "x", `+members+`}`).build()
		var volumes []string
		for _, volume := range c.Setup.Volumes {
			volumes = append(volumes, volume.Path)
		}
		got := fmt.Sprint(c.Dir, " ", c.Links, volumes)
		for _, skipped := range c.Setup.Skipped {
			got += " " + skipped.What
		}
		if c.Setup.Docker {
			got += " Docker"
		}
		equal(t, members, got, want)
	}
}

func TestOnlyAChangeThatMattersChangesTheDigest(t *testing.T) {
	const config = `{"dockerComposeFile": "c.yml", "service": "app", "features": {"./f": {}}}`
	p := newProject(t, configFile, config, ".devcontainer/c.yml", "services: {app: {build: ., env_file: env}}", ".devcontainer/env", "A=1",
		".devcontainer/Dockerfile", "FROM x", ".devcontainer/f/install.sh", "", ".devcontainer/f/"+featureManifest, "{}")
	seen := []string{p.digest()}
	p.write(configFile, "// new\n"+strings.Replace(config, "{", `{"customizations": {"vscode": {}},`, 1))
	equal(t, "the digest", p.digest(), seen[0])
	for _, change := range [][]string{
		{configFile, strings.Replace(config, "{", `{"remoteUser": "a",`, 1)}, {".devcontainer/c.yml", "services: {app: {build: ., env_file: env, user: a}}"},
		{".devcontainer/env", "A=2"}, {".devcontainer/Dockerfile", "FROM y"}, {".devcontainer/f/lib.sh", ""},
	} {
		if p.write(change...); slices.Contains(seen, p.digest()) {
			t.Errorf("a change to %s makes no difference", change[0])
		}
		seen = append(seen, p.digest())
	}
}

func TestWhatRunsWithTheNetworkOpenIsAskedAboutAgainOnceEdited(t *testing.T) {
	host, _ := newRegistry(t)
	pushFeature(host+"/a", "{}", "")
	files := []string{
		configFile, `{"dockerComposeFile": "c.yml", "service": "app", "postCreateCommand": "make1", "remoteEnv": {"A": "remote1"}, "postStartCommand": "start1",
			"features": {"./f": {"o": "local1"}, "` + host + `/a": {"o": "fetched1"}}}`,
		".devcontainer/c.yml", "services: {app: {build: {context: ., args: [A=arg1]}, command: main1, environment: [B=$B]}, db: {image: db1}}",
		".devcontainer/.env", "B=dot1", ".devcontainer/Dockerfile", "FROM x\nRUN step1", ".devcontainer/f/install.sh", "script1", ".devcontainer/f/" + featureManifest, "{}",
	}
	p := newProject(t, files...)
	p.build()
	approved := p.asked
	for _, word := range []string{"make", "remote", "local", "fetched", "arg", "main", "db", "dot", "step", "script", "start"} {
		for pair := range slices.Chunk(files, 2) {
			p.write(pair[0], strings.Replace(pair[1], word+"1", word+"2", 1))
		}
		if p.build(); slices.Equal(p.asked, approved) != (word == "start") {
			t.Errorf("after a change of %s1, it asks for %q", word, p.asked)
		}
	}
}

func TestTheShellsVariablesAreAdded(t *testing.T) {
	c := Container{Fixed: []string{"FIXED", "PATH"}}
	output := "PATH=/opt/bin:/bin\x00SAME=1\x00Welcome!\n" + probeMark + "PATH=/home/me/bin:/bin:/games\x00SAME=1\x00NEW=a\nb\x00FIXED=2\x00SHLVL=2\x00" + probeMark + "logout"
	equal(t, "the variables", c.Probed(output), []string{"PATH=/home/me/bin:/opt/bin:/bin:/games", "NEW=a\nb"})
	equal(t, "those of a shell that did not finish", c.Probed(output[:len(output)/2]), nil)
}

func TestAStoredContainerStillOpens(t *testing.T) {
	stored := must(os.ReadFile("testdata/container-1.json"))
	var c Container
	if err := json.Unmarshal(stored, &c); err != nil {
		t.Fatal(err)
	}
	equal(t, "the container", string(must(json.MarshalIndent(c, "", "  ")))+"\n", string(stored))
}
