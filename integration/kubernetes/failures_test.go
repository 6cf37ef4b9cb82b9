//go:build integration && linux

package kubernetes_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/provider/kubernetes"
)

// meddler returns a config that reaches the cluster through a proxy, which edits
// each pod as a webhook would, and a function that breaks the proxy's streams.
func meddler(t *testing.T, edits ...string) (_ kubernetes.Config, cut func()) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(cluster.Authority)))
	var streams sync.Map
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(must(url.Parse(cluster.Server)))
			r.Out.Header.Set("Authorization", "Bearer "+token)
			if r.In.Method == http.MethodPost {
				pod := strings.NewReplacer(edits...).Replace(string(must(io.ReadAll(r.In.Body))))
				r.Out.Body, r.Out.ContentLength = io.NopCloser(strings.NewReader(pod)), int64(len(pod))
			}
		},
	})
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateHijacked {
			streams.Store(conn, nil)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return kubernetes.Config{Kubeconfig: kubeconfig(t, server.URL, "")}, func() {
		for conn := range streams.Range {
			conn.(net.Conn).Close()
		}
	}
}

func leaseSurvivesItsStream(t *testing.T) {
	config, cut := meddler(t)
	r := testenv.Acquire(t, pool(t, config), agentbox.Request{}).Runner()
	// What brings the new stream has the guest's capabilities, so it must not be this file.
	pid := testenv.Sh(t, r.At(".", agentbox.Root), "rm /.agentbox-guest; sleep 600 >&- 2>&- & printf $!")
	waiting := must(r.Start(t.Context(), agentbox.Command{Args: []string{"sleep", "600"}}))
	cut()
	if _, err := waiting.Wait(); err == nil {
		t.Fatal("a call in flight did not notice the cut")
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if out, err := r.Output(t.Context(), "cat", "/proc/"+pid+"/comm"); string(out) == "sleep\n" {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("after the cut: %q, %v", out, err)
		}
	}
}

func networkIsCut(t *testing.T) {
	lease := testenv.Acquire(t, pool(t, kubernetes.Config{}), agentbox.Request{})
	const state = "cat /sys/class/net/eth0/operstate; ls /var/run/secrets 2>&- || :; sudo /.agentbox-guest join </dev/null 2>&- || :"
	if got := testenv.Sh(t, lease.Runner(), state); got != "down\n" {
		t.Errorf("want the pod's interface down, no token, and no stream for the workload; got %q", got)
	}
	config, _ := meddler(t, `,"NET_ADMIN"`, "")
	if _, err := pool(t, config).Acquire(t.Context(), agentbox.Request{}); !errors.Is(err, agentbox.ErrUnenforceable) || !strings.Contains(err.Error(), "eth0 is up") {
		t.Errorf("a pod that keeps its network gave %v", err)
	}
}

func rightsAreLeast(t *testing.T) {
	for request, want := range map[string]string{
		"get pods": "", "get secrets": "forbidden", "get pods --namespace=agentbox": "forbidden", "get nodes": "forbidden",
		`run x --image=x --dry-run=server --overrides={"spec":{"hostPID":true}}`:                       "shares no namespace",
		`run x --image=x --dry-run=server`:                                                             "only emptyDir",
		`run x --image=x --dry-run=server --overrides={"spec":{"automountServiceAccountToken":false}}`: "no privileges",
	} {
		out, err := admin(append(strings.Fields(request), "--token", token)...).CombinedOutput()
		if (err == nil) != (want == "") || !bytes.Contains(out, []byte(want)) {
			t.Errorf("%s: want %q, got %v: %s", request, want, err, out)
		}
	}
}

// is checks that err has that one of the causes, and none of the cluster's secrets.
func is(t *testing.T, err, want error, words string) {
	t.Helper()
	for _, cause := range []error{
		kubernetes.ErrUnschedulable, kubernetes.ErrImagePull, kubernetes.ErrEvicted,
		agentbox.ErrQuota, agentbox.ErrOutOfMemory, agentbox.ErrExpired, agentbox.ErrUnavailable, agentbox.ErrUnenforceable,
	} {
		if err == nil || errors.Is(err, cause) != errors.Is(want, cause) || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("got %v, want %v with %q", err, want, words)
			return
		}
	}
}

func startFailuresAreToldApart(t *testing.T) {
	try := func(config kubernetes.Config, limits agentbox.Limits) error {
		_, err := pool(t, config).Acquire(t.Context(), agentbox.Request{Limits: limits})
		return err
	}
	edited := func(edits ...string) error {
		config, _ := meddler(t, edits...)
		return try(config, agentbox.Limits{Memory: 32 << 20})
	}
	is(t, try(kubernetes.Config{Patience: time.Second}, agentbox.Limits{CPUs: 5000}), kubernetes.ErrUnschedulable, "insufficient cpu")
	is(t, edited("/sandbox@sha256", "/missing@sha256"), kubernetes.ErrImagePull, "not found")
	is(t, edited(`["/.agentbox-guest","pod"]`, `["dd","if=/dev/zero","of=/dev/null","bs=200M"]`), agentbox.ErrOutOfMemory, "")
	is(t, edited(`"containers":[`, `"containers":[{"name":"sidecar","image":"x","imagePullPolicy":"Never"},`), agentbox.ErrUnenforceable, "added a container")
	is(t, try(kubernetes.Config{RuntimeClass: "absent"}, agentbox.Limits{}), nil, "runtime class")
	_, err := provider(kubernetes.Config{Kubeconfig: kubeconfig(t, cluster.Server, "wrong")}).List(t.Context(), "owner")
	is(t, err, agentbox.ErrUnavailable, "credentials")

	kubectl(t, "create", "quota", "none", "--hard=pods=0", "--namespace=default")
	kubectl(t, "wait", "quota/none", "--for=jsonpath={.status.hard.pods}=0", "--namespace=default")
	is(t, try(kubernetes.Config{Kubeconfig: cluster.Kubeconfig, Namespace: "default"}, agentbox.Limits{}), agentbox.ErrQuota, "namespace")
}

func endsAreToldApart(t *testing.T) {
	ended := func(lease *agentbox.Lease) error {
		select {
		case <-lease.Done():
		case <-time.After(2 * time.Minute):
		}
		return lease.Err()
	}
	leases := pool(t, kubernetes.Config{RuntimeClass: "plain"})
	create := admin("create", "--filename=-")
	create.Stdin = strings.NewReader(`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}`)
	must(create.Output())
	lease := testenv.Acquire(t, leases, agentbox.Request{})
	pod := "agentbox-" + lease.ID()
	if got := kubectl(t, "get", "pod", pod, "--output=jsonpath={.spec.runtimeClassName} {.spec.activeDeadlineSeconds}"); got != "plain 86400" {
		t.Errorf("the pod's runtime class and deadline are %s", got)
	}
	evict := admin("create", "--raw", "/api/v1/namespaces/"+namespace+"/pods/"+pod+"/eviction", "--filename=-")
	evict.Stdin = strings.NewReader(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "` + pod + `"}}`)
	must(evict.Output())
	is(t, ended(lease), kubernetes.ErrEvicted, "")

	lease = testenv.Acquire(t, leases, agentbox.Request{})
	kubectl(t, "patch", "pod", "agentbox-"+lease.ID(), `--patch={"spec": {"activeDeadlineSeconds": 1}}`)
	is(t, ended(lease), agentbox.ErrExpired, "deadline")
}
