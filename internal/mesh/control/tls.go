package control

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/crypto/acme"
	"golang.org/x/crypto/acme/autocert"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/sys/keypair"
)

// TLS says where the certificate comes from. With nothing set, the control plane
// is its own CA.
type TLS struct {
	CertFile, KeyFile string // read again when they change
	ACME              bool
	ACMEEmail         string
	ACMEDirectory     string // by default Let's Encrypt's
	BehindProxy       bool   // serve plain HTTP to a proxy that ends TLS
}

// open returns the server's settings, and the pin for its tokens if they need one.
func (t TLS) open(dir string, hosts []string) (*tls.Config, mesh.Pin, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}
	switch {
	case t.BehindProxy:
		return nil, "", nil
	case t.CertFile != "":
		files := &certificateFiles{certFile: t.CertFile, keyFile: t.KeyFile}
		config.GetCertificate = files.get
		return config, "", fault.Input(files.check(hosts))
	case t.ACME:
		for _, host := range hosts {
			if net.ParseIP(host) != nil {
				return nil, "", fault.Inputf("ACME needs host names, and %s is an address", host)
			}
		}
		manager := &autocert.Manager{
			Prompt:     autocert.AcceptTOS,
			Email:      t.ACMEEmail,
			Cache:      autocert.DirCache(filepath.Join(dir, "acme")),
			HostPolicy: autocert.HostWhitelist(hosts...),
			Client:     &acme.Client{DirectoryURL: t.ACMEDirectory},
		}
		config.GetCertificate = manager.GetCertificate
		config.NextProtos = append(config.NextProtos, acme.ALPNProto)
		return config, "", nil
	}
	ca, err := loadAuthority(filepath.Join(dir, "ca.pem"), hosts)
	if err != nil {
		return nil, "", err
	}
	config.GetCertificate = ca.get
	return config, mesh.PinOf(ca.root.Leaf), nil
}

type certificateFiles struct {
	certFile, keyFile string

	mu       sync.Mutex
	modified time.Time
	current  *tls.Certificate
}

func (f *certificateFiles) check(hosts []string) error {
	certificate, err := f.get(nil)
	if err != nil {
		return err
	}
	for _, host := range hosts {
		if err := certificate.Leaf.VerifyHostname(host); err != nil {
			return fmt.Errorf("%s: %w", f.certFile, err)
		}
	}
	return nil
}

func (f *certificateFiles) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := os.Stat(f.certFile)
	if err == nil && !info.ModTime().Equal(f.modified) {
		var pair *tls.Certificate
		if pair, err = keypair.Load(f.certFile, f.keyFile); err == nil {
			f.current, f.modified = pair, info.ModTime()
		}
	}
	if f.current == nil {
		return nil, fmt.Errorf("read certificate: %w", err)
	}
	return f.current, nil // on an error keep the old pair: a renewal may have written only one of the two files
}
