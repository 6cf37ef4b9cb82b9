// Package meshtest runs real control planes, nodes and services on loopback, in
// the process of a test.
package meshtest

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/control"
	"github.com/agentbox/agentbox/internal/mesh/roles"
	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// Timeout is how long a test waits for something that should happen at once.
const Timeout = time.Minute

// Policy lets the role agent call everything, and the role service publish anything.
const Policy = `roles:
  - {name: agent, allowed_services: ["*"], allowed_labels: [team=*, site=laptop]}
  - {name: service, allowed_publish: ["*"], allowed_labels: ["*"]}`

// A Plane is a control plane. It is stopped when the test ends.
type Plane struct {
	Config  control.Config // Start reads it again each time
	Address string
	Admin   *admin.Client
	Stop    func()

	t testing.TB
}

// NewPlane starts a control plane that has no policy. Dir and Hosts may be left out.
func NewPlane(t testing.TB, config control.Config) *Plane {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	config.Hosts = append(config.Hosts, "127.0.0.1")
	p := &Plane{Config: config, Address: Reserve(t), Admin: admin.Local(config.Dir), t: t}
	p.Start()
	t.Cleanup(func() { p.Stop() })
	return p
}

// Open is NewPlane with the defaults and Policy.
func Open(t testing.TB) *Plane {
	t.Helper()
	p := NewPlane(t, control.Config{})
	p.Apply(Policy)
	return p
}

// Replica starts another replica of p, which must have a Database.
func (p *Plane) Replica() *Plane {
	p.t.Helper()
	return NewPlane(p.t, control.Config{Dir: CopyKeys(p.t, p.Config.Dir), Database: p.Config.Database})
}

// CopyKeys returns a new data folder with the keys of the one at from.
func CopyKeys(t testing.TB, from string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"mesh.key", "ca.pem"} {
		key, err := os.ReadFile(filepath.Join(from, name))
		Check(t, err)
		Check(t, os.WriteFile(filepath.Join(dir, name), key, 0o600))
	}
	return dir
}

// Start starts a stopped control plane again, at the same address.
func (p *Plane) Start() {
	p.t.Helper()
	server, err := control.Open(p.t.Context(), p.Config)
	Check(p.t, err)
	listener, err := net.Listen("tcp", p.Address)
	Check(p.t, err)
	stop := background(p.t, func(ctx context.Context) error { return server.Serve(ctx, listener) })
	p.Stop = sync.OnceFunc(func() {
		p.Admin.Close()
		stop()
		Check(p.t, server.Close())
	})
}

// Apply applies a policy written in YAML.
func (p *Plane) Apply(text string) {
	p.t.Helper()
	var parsed roles.Policy
	Check(p.t, yamlfile.Decode([]byte(text), &parsed))
	Check(p.t, p.Admin.ApplyPolicy(p.t.Context(), parsed))
}

// Token makes an enrolment token.
func (p *Plane) Token(role string) string {
	p.t.Helper()
	token, err := p.Admin.CreateToken(p.t.Context(), admin.TokenRequest{Role: role})
	Check(p.t, err)
	return token.Secret
}

// Revoke revokes a node.
func (p *Plane) Revoke(id string) {
	p.t.Helper()
	_, err := p.Admin.RevokeNode(p.t.Context(), id)
	Check(p.t, err)
}

// Audit returns the entries that match.
func (p *Plane) Audit(filter audit.Filter) (entries []audit.Entry) {
	p.t.Helper()
	Check(p.t, p.Admin.Audit(p.t.Context(), filter, func(e audit.Entry) error {
		entries = append(entries, e)
		return nil
	}))
	return entries
}

// AwaitServices waits until exactly n services are on offer.
func (p *Plane) AwaitServices(n int) {
	p.t.Helper()
	Eventually(p.t, "the services to be published", func() bool {
		services, err := p.Admin.Services(p.t.Context())
		return err == nil && len(services) == n
	})
}

// Reserve returns a loopback address that refuses connections until the test listens on it.
// The port stays bound, so nothing else gets it before the test ends.
func Reserve(t testing.TB) string {
	t.Helper()
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	Check(t, err)
	t.Cleanup(func() { syscall.Close(fd) })
	Check(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	Check(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	Check(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// background runs serve until the returned function is called.
func background(t testing.TB, serve func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- serve(ctx) }()
	return sync.OnceFunc(func() {
		cancel()
		Check(t, Receive(t, done))
	})
}

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Receive waits for a value.
func Receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(Timeout):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

// Eventually polls until holds returns true. It is for a state of another program that no
// event announces.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	pauses := backoff.New(time.Millisecond, 100*time.Millisecond)
	for deadline := time.Now().Add(Timeout); !holds(); {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(pauses.Next())
	}
}
