//go:build integration

// Package docker_test runs the Docker provider against real engines.
package docker_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/conformance"
	"github.com/agentbox/agentbox/conformance/providertest"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/testenv/engines"
	"github.com/agentbox/agentbox/provider/docker"
)

// One dockerd serves all the tests, so that it is sent each image once.
var (
	dockerd     *engines.Engine
	startDocker = sync.OnceValue(func() (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		defer cancel()
		dockerd, err = engines.Docker(ctx)
		return err
	})
)

func TestMain(m *testing.M) {
	status := m.Run()
	if dockerd != nil {
		if err := dockerd.Close(); err != nil {
			fmt.Println(err)
			status = 1
		}
	}
	os.Exit(status)
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "a private engine needs root")
	}
}

// useDocker points the environment at dockerd and a new home.
func useDocker(t *testing.T) {
	needRoot(t)
	testenv.Need(t, "dockerd")
	if providertest.Rerun() {
		return
	}
	if err := startDocker(); err != nil {
		t.Fatal(err)
	}
	use(t, dockerd)
}

func use(t *testing.T, engine *engines.Engine) {
	testenv.Program(t, "cmd/agentbox-guest")
	t.Setenv("AGENTBOX_HOME", testenv.Home(t))
	t.Setenv("DOCKER_HOST", engine.Host)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(engine.Log())
		}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func provider(config docker.Config) agentbox.Provider { return must(docker.New(config)) }

func pool(t *testing.T, config docker.Config) *agentbox.Pool {
	return testenv.Pool(t, agentbox.Config{Provider: provider(config), Home: os.Getenv("AGENTBOX_HOME")})
}

func api(t *testing.T) *client.Client {
	api := must(client.New(client.WithHostFromEnv()))
	t.Cleanup(func() { api.Close() })
	return api
}

func TestProofs(t *testing.T) {
	useDocker(t)
	providertest.Proofs(t, conformance.Subject{Provider: provider(docker.Config{}), Secrets: []string{os.Getenv("DOCKER_HOST")[len("unix://"):]}})
}

func TestContract(t *testing.T) {
	useDocker(t)
	providertest.Contract(t, provider(docker.Config{}))
	wantNoSavedImages(t)
}
