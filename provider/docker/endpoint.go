package docker

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/go-connections/tlsconfig"
	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/jsonfile"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

// An endpoint is where an engine listens.
type endpoint struct {
	host string
	tls  *tlsconfig.Options // nil for none
}

// findEndpoint chooses as Docker's own client does, and failing that looks for Podman.
func findEndpoint(host string) (endpoint, error) {
	home, _ := os.UserHomeDir()
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
	if host = cmp.Or(host, os.Getenv("DOCKER_HOST")); host != "" {
		e := endpoint{host: host}
		if os.Getenv("DOCKER_TLS_VERIFY") != "" && strings.HasPrefix(host, "tcp:") {
			e.tls = certificates(cmp.Or(os.Getenv("DOCKER_CERT_PATH"), dir))
		}
		return e, nil
	}
	var config struct{ CurrentContext string }
	if err := readJSON(filepath.Join(dir, "config.json"), &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return endpoint{}, err
	}
	if name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default"); name != "default" {
		return readContext(dir, name)
	}
	if host := os.Getenv("CONTAINER_HOST"); host != "" {
		return endpoint{host: host}, nil
	}
	sockets := []string{"/var/run/docker.sock", filepath.Join(home, ".docker/run/docker.sock")}
	if run := os.Getenv("XDG_RUNTIME_DIR"); run != "" {
		sockets = append(sockets, filepath.Join(run, "docker.sock"), filepath.Join(run, "podman/podman.sock"))
	}
	for _, socket := range append(sockets, "/run/podman/podman.sock") {
		if _, err := os.Stat(socket); err == nil {
			return endpoint{host: "unix://" + socket}, nil
		}
	}
	return endpoint{}, fault.Hint(fmt.Errorf("%w: there is no socket of Docker or Podman", agentbox.ErrUnavailable), startHint)
}

const startHint = "start Docker, or Podman's socket (`systemctl --user start podman.socket`), or set DOCKER_HOST"

func readContext(dir, name string) (endpoint, error) {
	var meta struct {
		Endpoints map[string]struct {
			Host          string
			SkipTLSVerify bool
		}
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	if err := readJSON(filepath.Join(dir, "contexts/meta", id, "meta.json"), &meta); err != nil {
		return endpoint{}, fault.Hint(fault.Inputf("read Docker's context %q: %w", name, err), "`docker context ls` lists them")
	}
	e := endpoint{host: meta.Endpoints["docker"].Host}
	if tls := certificates(filepath.Join(dir, "contexts/tls", id, "docker")); tls.CAFile != "" || tls.CertFile != "" || meta.Endpoints["docker"].SkipTLSVerify {
		e.tls, tls.InsecureSkipVerify = tls, meta.Endpoints["docker"].SkipTLSVerify
	}
	return e, nil
}

func certificates(dir string) *tlsconfig.Options {
	present := func(name string) string {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return ""
		}
		return filepath.Join(dir, name)
	}
	return &tlsconfig.Options{CAFile: present("ca.pem"), CertFile: present("cert.pem"), KeyFile: present("key.pem"), ExclusiveRootPools: true}
}

func readJSON(path string, v any) error {
	text, err := textfile.Read(path, 16<<20)
	if err != nil || len(strings.TrimSpace(string(text))) == 0 {
		return err
	}
	if err := jsonfile.Unmarshal(text, v); err != nil {
		return fault.Inputf("read %s: %w", path, err)
	}
	return nil
}

func (e endpoint) connect() (*client.Client, error) {
	if u, err := url.Parse(e.host); err != nil || u.Scheme != "unix" && u.Scheme != "tcp" || u.User != nil {
		return nil, fault.Hint(fault.Inputf("the engine's address is neither unix:///PATH nor tcp://HOST:PORT"),
			"for an engine behind ssh, forward its socket with `ssh -L` and set DOCKER_HOST to this end")
	}
	options := []client.Opt{client.WithHost(e.host), client.WithUserAgent("agentbox")}
	if e.tls != nil {
		config, err := tlsconfig.Client(*e.tls)
		if err != nil {
			return nil, fault.Inputf("read the engine's certificates: %w", err)
		}
		secure := &http.Client{Transport: &http.Transport{TLSClientConfig: config}, CheckRedirect: client.CheckRedirect}
		options = append([]client.Opt{client.WithHTTPClient(secure)}, options...)
	}
	return client.New(options...)
}

// local reports whether the engine can be expected to see this machine's files.
func (e endpoint) local() bool {
	u, err := url.Parse(e.host)
	return err == nil && (u.Scheme == "unix" || u.Hostname() == "localhost" || u.Hostname() == "127.0.0.1" || u.Hostname() == "::1")
}
