package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/keypair"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// DefaultListen is where a server listens unless it is told otherwise.
const DefaultListen = "127.0.0.1:8780"

// Config is the server's part of the config file. The zero value works.
type Config struct {
	Listen string `yaml:"listen"`
	// Advertise is the URL at which the other replicas reach this one.
	Advertise string `yaml:"advertise"`
	// Database is a PostgreSQL URL, or the path of an SQLite file.
	Database string `yaml:"database"`
	// Takeover is how long a replica may be silent before its work is taken over.
	Takeover time.Duration `yaml:"takeover"`
	// Drain is how long a shutdown waits for the requests in progress.
	Drain time.Duration `yaml:"drain"`
	TLS   TLS           `yaml:"tls"`
	// Providers are those that a lease may name. The first is the default.
	Providers []string `yaml:"providers"`
	Quota     Quota    `yaml:"quota"`
	// Defaults are a lease's limits unless it names its own, and Limits the most it may name.
	Defaults Limits  `yaml:"defaults"`
	Limits   Limits  `yaml:"limits"`
	Tokens   []Token `yaml:"tokens"`
}

// TLS names the PEM files of a certificate.
type TLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

// A Quota bounds the leases of all the replicas together.
type Quota struct {
	Leases        int           `yaml:"leases"`
	Memory        Size          `yaml:"memory"` // the sum of their memory limits
	PerRepository int           `yaml:"per_repository"`
	Lease         time.Duration `yaml:"lease"`
}

// Limits are [agentbox.Limits] as the file spells them.
type Limits struct {
	CPUs    float64       `yaml:"cpus"`
	Memory  Size          `yaml:"memory"`
	Disk    Size          `yaml:"disk"`
	Pids    int           `yaml:"pids"`
	Command time.Duration `yaml:"command"`
	Output  Size          `yaml:"output"`
}

// A Size is a number of bytes, written like 512m or 4g.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	size := strings.TrimSpace(string(text))
	if strings.HasSuffix(size, "i") { // as Kubernetes spells it
		size += "B"
	}
	n, err := units.RAMInBytes(size)
	if *s = Size(n); err != nil || n <= 0 && size != "0" { // a fraction of a byte would round to 0, which means no limit
		return fmt.Errorf("%.40q is no size: want one like 512m or 4g", text)
	}
	return nil
}

func (s Size) String() string { return units.BytesSize(float64(s)) }

func (l Limits) pool() agentbox.Limits {
	return agentbox.Limits{CPUs: l.CPUs, Memory: int64(l.Memory), Disk: int64(l.Disk), Processes: l.Pids, Command: l.Command, Output: int(l.Output)}
}

// allow refuses the first of asked that is over its limit.
func (l Limits) allow(asked agentbox.Limits) error {
	for _, err := range []error{
		atMost("cpus", asked.CPUs, l.CPUs), atMost("memory", Size(asked.Memory), l.Memory),
		atMost("disk", Size(asked.Disk), l.Disk), atMost("pids", asked.Processes, l.Pids),
		atMost("command", asked.Command, l.Command), atMost("output", Size(asked.Output), l.Output),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

func atMost[T ~int | ~int64 | ~float64](name string, asked, most T) error {
	if most > 0 && asked > most {
		return yamlfile.At(fmt.Errorf("%v is over the server's limit of %v", asked, most), name)
	}
	return nil
}

// Check says what is wrong with the config, and where.
func (c *Config) Check() error {
	_, port, _ := net.SplitHostPort(cmp.Or(c.Listen, DefaultListen)) // empty if there is none
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return yamlfile.At(fmt.Errorf("%.80q is no address: want one like %s", c.Listen, DefaultListen), "listen")
	}
	if u, err := url.Parse(c.Advertise); c.Advertise != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return yamlfile.At(errors.New("want a URL like http://10.0.0.7:8780"), "advertise")
	}
	if _, err := c.TLS.load(); err != nil {
		return yamlfile.At(err, "tls")
	}
	if c.Takeover < 0 || c.Takeover > 0 && c.Takeover < 100*time.Millisecond {
		return yamlfile.At(errors.New("want at least 100ms"), "takeover")
	}
	if c.Drain < 0 {
		return yamlfile.At(errors.New("it cannot be negative"), "drain")
	}
	if q := c.Quota; q.Leases < 0 || q.PerRepository < 0 || q.Lease < 0 {
		return yamlfile.At(errors.New("it cannot be negative"), "quota")
	}
	if err := c.Limits.pool().Check(); err != nil {
		return yamlfile.At(err, "limits")
	}
	if err := c.Defaults.pool().Check(); err != nil {
		return yamlfile.At(err, "defaults")
	}
	if err := c.Limits.allow(c.Defaults.pool()); err != nil {
		return yamlfile.At(err, "defaults")
	}
	return yamlfile.At(loadTokens(c.Tokens), "tokens")
}

// complete fills in the defaults.
func (c *Config) complete() {
	c.Listen, c.Drain = cmp.Or(c.Listen, DefaultListen), cmp.Or(c.Drain, 20*time.Second)
	c.Quota.Leases, c.Quota.Lease = cmp.Or(c.Quota.Leases, 256), cmp.Or(c.Quota.Lease, 24*time.Hour)
	c.Limits.Output = cmp.Or(c.Limits.Output, max(16<<20, c.Defaults.Output))
	c.Defaults.Memory = cmp.Or(c.Defaults.Memory, min(1<<30, cmp.Or(c.Limits.Memory, 1<<30)))
	c.Defaults.Output = cmp.Or(c.Defaults.Output, min(1<<20, c.Limits.Output))
	if strings.Contains(c.Database, "://") { // with SQLite, a replica's file lock shows whether it lives
		c.Takeover = cmp.Or(c.Takeover, 10*time.Second)
	}
	if len(c.Providers) == 0 {
		c.Providers = []string{""}
	}
}

// load returns nil if no certificate is named.
func (t TLS) load() (*tls.Certificate, error) {
	switch {
	case t == TLS{}:
		return nil, nil
	case t.Cert == "" || t.Key == "":
		return nil, errors.New("want both cert and key")
	}
	return keypair.Load(t.Cert, t.Key)
}
