package apt

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Settings are the host's apt.conf, by lower-case name. Nil stands for a host without apt.
type Settings map[string]string

// HostSettings asks the host's apt for its settings, so that includes and $APT_CONFIG count.
func HostSettings(ctx context.Context) (Settings, error) {
	out, err := exec.CommandContext(ctx, "apt-config", "dump", "--format", "%f=%v%n").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read apt's settings: apt-config dump: %w", err)
	}
	settings := Settings{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[strings.ToLower(name)] = value
	}
	return settings, nil
}

// etc returns apt's folder of settings, relative to the root.
func (s Settings) etc() string {
	etc := cmp.Or(s["dir::etc"], "etc/apt")
	if !path.IsAbs(etc) {
		etc = path.Join("/", s["dir"], etc)
	}
	return path.Clean(etc)[1:]
}

func (s Settings) proxy(r *http.Request) (*url.URL, error) {
	own, host := "acquire::"+r.URL.Scheme+"::proxy", "::"+strings.ToLower(r.URL.Hostname())
	address := cmp.Or(s[own+host], s["acquire::http::proxy"+host])
	if detect := cmp.Or(s[own+"-auto-detect"], s[own+"autodetect"]); address == "" && detect != "" {
		out, _ := exec.CommandContext(r.Context(), detect, withoutCredentials(r.URL)).Output() // no output means that the script has no preference
		address = strings.TrimSpace(string(out))
	}
	switch address = cmp.Or(address, s[own], s["acquire::http::proxy"]); {
	case address == "":
		return http.ProxyFromEnvironment(r)
	case address == "DIRECT" || isNo(address):
		return nil, nil
	}
	proxy, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("apt's proxy setting is not a URL") // err would repeat its password
	}
	return proxy, nil
}

func (s Settings) tls(host string) (*tls.Config, error) {
	get := func(name string) string {
		return cmp.Or(s["acquire::https::"+strings.ToLower(host)+"::"+name], s["acquire::https::"+name])
	}
	// Whatever the transport, packages are checked against the archive's signature.
	config := &tls.Config{InsecureSkipVerify: isNo(get("verify-peer"))}
	if file := get("cainfo"); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("read apt's CaInfo: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("read apt's CaInfo: %s has no PEM block", file)
		}
	}
	if file := get("sslcert"); file != "" {
		pair, err := tls.LoadX509KeyPair(file, cmp.Or(get("sslkey"), file))
		if err != nil {
			return nil, fmt.Errorf("read apt's SslCert: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// login returns the credentials that auth.conf has for u. As in apt, an entry
// without a scheme is for HTTPS only.
func (s Settings) login(u *url.URL) (user, password string, ok bool) {
	if s == nil {
		return "", "", false
	}
	parts, _ := filepath.Glob("/" + s.etc() + "/auth.conf.d/*.conf")
	for _, file := range append([]string{"/" + s.etc() + "/auth.conf"}, parts...) {
		text, _ := os.ReadFile(file) // often only root may read it; the mirror's 401 then says so
		words := strings.Fields(string(text))
		for i := 0; i+1 < len(words); i++ {
			switch value := words[i+1]; {
			case words[i] == "machine" && ok:
				return user, password, true
			case words[i] == "machine":
				ok = covers(value, u)
			case words[i] == "login" && ok:
				user = value
			case words[i] == "password" && ok:
				password = value
			default:
				continue
			}
			i++
		}
		if ok {
			break
		}
	}
	return user, password, ok
}

func covers(machine string, u *url.URL) bool {
	if !strings.Contains(machine, "://") {
		machine = "https://" + machine
	}
	m, err := url.Parse(machine)
	return err == nil && m.Scheme == u.Scheme && strings.EqualFold(m.Hostname(), u.Hostname()) &&
		(m.Port() == "" || m.Port() == u.Port()) && strings.HasPrefix(u.Path, m.Path)
}

// transport applies the settings for each request's host, including after a redirect.
type transport struct {
	settings Settings
	mu       sync.Mutex
	hosts    map[string]*http.Transport
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == "file" && r.Response == nil { // a redirect must not lead to a local file
		return http.NewFileTransport(http.Dir("/")).RoundTrip(r)
	}
	next, err := t.to(r.URL.Hostname())
	if err != nil {
		return nil, err
	}
	if user, password, ok := t.settings.login(r.URL); ok && r.URL.User == nil {
		r = r.Clone(r.Context())
		r.SetBasicAuth(user, password)
	}
	return next.RoundTrip(r)
}

func (t *transport) to(host string) (*http.Transport, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hosts[host] == nil {
		config, err := t.settings.tls(host)
		if err != nil {
			return nil, err
		}
		t.hosts[host] = &http.Transport{
			Proxy: t.settings.proxy, TLSClientConfig: config, DisableCompression: true,
			MaxIdleConnsPerHost: parallel, IdleConnTimeout: time.Minute,
		}
	}
	return t.hosts[host], nil
}

func (t *transport) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, host := range t.hosts {
		host.CloseIdleConnections()
	}
}
