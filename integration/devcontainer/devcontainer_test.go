//go:build integration

// Package devcontainer tests a dev container whose other services run in Docker inside.
package devcontainer

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "it needs root")
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	address := server.Listener.Addr().String()
	testenv.Scripts(t, testscript.Params{
		Setup: func(env *testscript.Env) error {
			env.Setenv("REGISTRY", strings.Replace(address, "127.0.0.1", "registry.test", 1))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"publish": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(publish(ts.MkAbs(args[0]), address+"/db"))
			},
		},
	})
}

// publish pushes an image that has the files of dir.
func publish(dir, ref string) error {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	if err := errors.Join(files.AddFS(os.DirFS(dir)), files.Close()); err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer)); err != nil {
		return err
	}
	tag, err := name.NewTag(ref)
	if err != nil {
		return err
	}
	return remote.Write(tag, image)
}
