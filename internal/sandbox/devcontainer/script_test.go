package devcontainer

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

// pushImage publishes the stock image with the account node, as the templates' images have it.
// The image store has the stock layers under their digests, so the registry needs only stand-ins.
func pushImage(t *testing.T, ref string) {
	base := must(testenv.Pool(t, agentbox.Config{}).Prepare(t.Context(), agentbox.Image{}))
	var accounts bytes.Buffer
	must(0, writeArchive(&accounts, "", []file{
		{"etc/passwd", 0o644, "root:x:0:0::/root:/bin/bash\nnode:x:1000:1000::/home/node:/bin/bash\n"},
		{"etc/group", 0o644, "root:x:0:\nnode:x:1000:\nnpm:x:998:node\n"},
		{"home/node", fs.ModeDir | 0o755, ""},
		{"home/node/.profile", 0o644, "echo Welcome; export PATH=$HOME/tools:/usr/bin FROM_PROFILE=yes\n"},
		{"workspace/stale", 0o644, ""},
	}))
	published := empty.Image
	for _, l := range base.Layers {
		published = must(mutate.AppendLayers(published, standIn{static.NewLayer([]byte(l.Digest), types.DockerLayer), must(v1.NewHash(l.Digest))}))
	}
	published = must(mutate.AppendLayers(published, static.NewLayer(accounts.Bytes(), types.DockerUncompressedLayer)))
	label := must(json.Marshal([]any{map[string]any{"remoteUser": "node", "onCreateCommand": "echo image >>~/order", "capAdd": []string{"SYS_PTRACE"}}}))
	published = must(mutate.Config(published, v1.Config{Env: []string{"PATH=/opt/image/bin:/usr/local/bin:/usr/sbin:/usr/bin"}, Labels: map[string]string{metadataLabel: string(label)}}))
	must(0, remote.Write(must(name.ParseReference(ref)), published))
}

type standIn struct {
	v1.Layer
	content v1.Hash
}

func (s standIn) DiffID() (v1.Hash, error) { return s.content, nil }

func TestScripts(t *testing.T) {
	testenv.Need(t, "git")
	host, _ := newRegistry(t)
	pushImage(t, host+"/node:1")
	pushFeature(host+"/greet:1", `{"options": {"word": {"default": "hello"}}, "containerEnv": {"PATH": "/opt/greet:${PATH}"},
		"entrypoint": "echo entrypoint $(id -un) >>/home/node/order", "postCreateCommand": "echo feature >>~/order"}`,
		"#!/bin/sh\nmkdir /opt/greet && echo \"echo $WORD $_REMOTE_USER $_REMOTE_USER_HOME\" >/opt/greet/greet && chmod +x /opt/greet/greet\n")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("a package\n")) }))
	t.Cleanup(site.Close)
	testenv.Scripts(t, testscript.Params{
		Setup: func(env *testscript.Env) error {
			env.Setenv("REGISTRY", host)
			env.Setenv("SITE", strings.Replace(site.URL, "127.0.0.1", "packages.test", 1))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"replace": func(ts *testscript.TestScript, _ bool, args []string) { // FILE OLD NEW
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(ts.ReadFile(args[0]), args[1], args[2])), 0o644))
			},
		},
	})
}
