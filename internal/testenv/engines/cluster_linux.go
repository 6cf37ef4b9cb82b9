package engines

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sys/unix"
)

//go:embed cluster.sh
var clusterScript string

// A Cluster is a running Kubernetes of one node, and a registry that it pulls
// from. Its pods have a network, on which no NetworkPolicy is enforced.
type Cluster struct {
	// Kubeconfig is the path of an administrator's, and Kubectl that of the program.
	Kubeconfig, Kubectl string
	// Server is the API's URL, and Authority the path of its certificate.
	Server, Authority string
	// Registry is the HOST:PORT at which both this process and the node reach it.
	Registry string

	box       *Engine
	listeners []net.Listener
}

// Kubernetes starts a cluster. The first call takes its programs from
// conda-forge with micromamba; containerd, its CNI plugins and a static busybox must be installed.
func Kubernetes(ctx context.Context) (*Cluster, error) {
	programs, err := installKubernetes(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Kubectl: filepath.Join(programs, "kubectl")}
	_, err = startUntil(clusterScript, func(string, string) []string { return []string{"sh", "settings", programs} }, func(e *Engine) error {
		c.box = e
		if err := c.awaitFile(ctx, "boxed"); err != nil {
			return err
		} else if err := c.connect(ctx); err != nil {
			return err
		}
		return c.awaitFile(ctx, "ready")
	})
	if err != nil {
		c.hangUp()
		return nil, err
	}
	return c, nil
}

func installKubernetes(ctx context.Context) (string, error) {
	const version = "1.34" // later ones give up cgroup v1 and containerd 1
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "agentbox-rig", "kubernetes-"+version)
	programs, mark := filepath.Join(prefix, "bin"), filepath.Join(prefix, "installed")
	if _, err := os.Stat(mark); err == nil {
		return programs, nil
	}
	install := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge",
		"kubernetes-server="+version, "kubernetes-node="+version, "kubernetes-client="+version, "etcd")
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("install Kubernetes: %w\n%s", err, out)
	}
	return programs, os.WriteFile(mark, nil, 0o644)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.box.dir, name) }

func (c *Cluster) awaitFile(ctx context.Context, name string) error {
	for {
		if _, err := os.Stat(c.path(name)); err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-c.box.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// inside opens a socket in the cluster's network namespace. Its thread returns
// from there rather than end, which would kill all it ever started: see [endsWithParent].
func inside[T any](c *Cluster, open func(network, address string) (T, error), address string) (socket T, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return socket, err
	}
	defer home.Close()
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", c.PID()))
	if err != nil {
		return socket, err
	}
	defer network.Close()
	if err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err != nil {
		return socket, err
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err) // no other goroutine may have this thread
		}
	}()
	return open("tcp4", address)
}

// connect serves the registry on both sides of the box, and the API outside it.
func (c *Cluster) connect(ctx context.Context) error {
	const api = "127.0.0.1:6443"
	for range 2 {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			return err
		}
		c.listeners = append(c.listeners, listener)
	}
	front, images := c.listeners[0], c.listeners[1]
	c.Server, c.Registry, c.Kubeconfig, c.Authority = "https://"+front.Addr().String(), images.Addr().String(), c.path("outside"), c.path("api.crt")
	twin, err := inside(c, net.Listen, c.Registry)
	if err != nil {
		return err
	}
	c.listeners = append(c.listeners, twin)
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	for _, listener := range c.listeners[1:] {
		go http.Serve(listener, handler) //nolint:errcheck // it ends by being closed
	}
	go func() {
		for conn, err := front.Accept(); err == nil; conn, err = front.Accept() {
			if server, err := inside(c, net.Dial, api); err != nil {
				conn.Close()
			} else {
				go relay(conn, server)
				go relay(server, conn)
			}
		}
	}()
	token, err := os.ReadFile(c.path("token"))
	if err != nil {
		return err
	}
	if err := c.pushPause(ctx); err != nil {
		return err
	}
	if err := c.WriteKubeconfig(c.Kubeconfig, c.Server, string(token)); err != nil {
		return err
	}
	if err := c.WriteKubeconfig(c.path("inside"), "https://"+api, string(token)); err != nil {
		return err
	}
	return os.WriteFile(c.path("registry"), []byte(c.Registry), 0o600)
}

func relay(to, from net.Conn) {
	defer to.Close()
	_, _ = io.Copy(to, from)
}

// WriteKubeconfig writes one for a server that has the cluster's certificate.
func (c *Cluster) WriteKubeconfig(path, server, token string) error {
	return os.WriteFile(path, fmt.Appendf(nil, `current-context: rig
contexts: [{name: rig, context: {cluster: rig, user: rig}}]
clusters: [{name: rig, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: rig, user: {token: %q}}]
`, server, c.Authority, strings.TrimSpace(token)), 0o600)
}

// pushPause gives the registry the image that holds a pod's namespaces.
func (c *Cluster) pushPause(ctx context.Context) error {
	if out, err := exec.CommandContext(ctx, "tar", "-chf", c.path("pause.tar"), "-C", "/bin", "busybox").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	files, err := tarball.LayerFromFile(c.path("pause.tar"))
	if err != nil {
		return err
	}
	pause, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Entrypoint: []string{"/busybox", "sleep", "1000d"}},
	})
	if err == nil {
		pause, err = mutate.AppendLayers(pause, files)
	}
	tag, badName := name.NewTag(c.Registry + "/pause:1")
	if err := cmp.Or(err, badName); err != nil {
		return err
	}
	return remote.Write(tag, pause, remote.WithContext(ctx))
}

// Log returns the end of what the kubelet and containerd have written.
func (c *Cluster) Log() string { return c.box.Log() }

// PID is that of the process from which all of the cluster's descend.
func (c *Cluster) PID() int { return c.box.box.Process.Pid }

// Close ends the cluster and its pods, and removes their cgroups and files.
func (c *Cluster) Close() error {
	c.hangUp()
	return c.box.Close()
}

func (c *Cluster) hangUp() {
	for _, listener := range c.listeners {
		listener.Close()
	}
}
