//go:build integration && linux

// Package kubernetes_test runs the Kubernetes provider against a real cluster,
// with no more rights than deploy/kubernetes gives it.
package kubernetes_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/conformance"
	"github.com/agentbox/agentbox/conformance/providertest"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/testenv/engines"
	"github.com/agentbox/agentbox/provider/kubernetes"
)

const namespace = "agentbox-sandboxes"

var (
	cluster *engines.Cluster
	token   string // of the service account of `serve`
	secrets []string
)

// TestCluster runs its parts at once, since they mostly wait for the kubelet.
// They cannot use t.Parallel, because some set variables.
func TestCluster(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "a private cluster needs root")
	}
	for _, program := range []string{"containerd", "busybox", "micromamba"} {
		testenv.Need(t, program)
	}
	testenv.Program(t, "cmd/agentbox-guest")
	if !providertest.Rerun() {
		startCluster(t)
	}
	var parts sync.WaitGroup
	defer parts.Wait()
	for _, lane := range []map[string]func(*testing.T){
		{"proofs": func(t *testing.T) {
			providertest.Proofs(t, conformance.Subject{Provider: provider(kubernetes.Config{}), Secrets: secrets, Parallel: true})
		}},
		{"contract": func(t *testing.T) { providertest.Contract(t, provider(kubernetes.Config{})) }},
		{"demo": demoMovesTheCharacter},
		{"kit": kitUsesTheGateway, "reconnect": leaseSurvivesItsStream, "rights": rightsAreLeast, "network": networkIsCut},
		{"start": startFailuresAreToldApart, "end": endsAreToldApart},
	} {
		parts.Go(func() {
			for name, part := range lane {
				t.Run(name, part)
			}
		})
	}
}

func startCluster(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var err error
	if cluster, err = engines.Kubernetes(ctx); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Log())
		}
		if err := cluster.Close(); err != nil {
			t.Error(err)
		}
	})
	if said := kubectl(t, "apply", "--kustomize", filepath.Join(testenv.Root(), "deploy/kubernetes"), "--namespace="); strings.Contains(said, "Warning") {
		t.Error(said)
	}
	kubectl(t, "wait", "--for=create", "serviceaccount/default")
	token = kubectl(t, "create", "token", "serve", "--namespace=agentbox")
	secrets = []string{token, strings.TrimPrefix(cluster.Server, "https://")}
	t.Setenv("KUBECONFIG", kubeconfig(t, cluster.Server, token))
	t.Setenv("AGENTBOX_KUBERNETES_NAMESPACE", namespace)
	t.Setenv("AGENTBOX_KUBERNETES_REGISTRY", cluster.Registry+"/sandbox")
	t.Setenv("AGENTBOX_HOME", testenv.Home(t))
}

func kubeconfig(t *testing.T, server, token string) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(0, cluster.WriteKubeconfig(path, server, token))
	return path
}

// admin returns a kubectl command with all rights, unless args take them away.
func admin(args ...string) *exec.Cmd {
	return exec.Command(cluster.Kubectl, append([]string{"--kubeconfig", cluster.Kubeconfig, "--cache-dir", cluster.Kubeconfig + ".cache", "--namespace", namespace}, args...)...)
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := admin(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func provider(config kubernetes.Config) agentbox.Provider {
	config.Registry = os.Getenv("AGENTBOX_KUBERNETES_REGISTRY")
	if config.Namespace == "" {
		config.Namespace = namespace
	}
	return must(kubernetes.New(config))
}

func pool(t *testing.T, config kubernetes.Config) *agentbox.Pool {
	return testenv.Pool(t, agentbox.Config{Provider: provider(config)})
}
