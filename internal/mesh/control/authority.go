package control

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	authorityLife   = 30 * 365 * 24 * time.Hour // nodes pin it, so it cannot be replaced
	certificateLife = 90 * 24 * time.Hour
	clockSkew       = 24 * time.Hour
)

// An authority is the control plane's own CA. It signs nothing but the control
// plane's certificate, which lives in memory.
type authority struct {
	root  tls.Certificate
	hosts []string

	mu      sync.Mutex
	current *tls.Certificate
	renew   time.Time
}

func loadAuthority(path string, hosts []string) (*authority, error) {
	stored, err := readOrCreate(path, func() ([]byte, error) {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "agentbox mesh CA"}, KeyUsage: x509.KeyUsageCertSign,
			IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		}
		root, err := certify(template, authorityLife, nil)
		if err != nil {
			return nil, err
		}
		key, err := x509.MarshalPKCS8PrivateKey(root.PrivateKey)
		return slices.Concat(
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate[0]}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), err
	})
	if err != nil {
		return nil, err
	}
	root, err := tls.X509KeyPair(stored, stored)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	a := &authority{root: root, hosts: hosts}
	_, err = a.get(nil)
	return a, err
}

func (a *authority) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Now().Before(a.renew) {
		return a.current, nil
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "agentbox mesh"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range a.hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificate, err := certify(template, certificateLife, &a.root)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate: %w", err)
	}
	// Round(0) drops the monotonic reading, so that time spent suspended counts too.
	a.current, a.renew = certificate, time.Now().Add(certificateLife/2).Round(0)
	return certificate, nil
}

// certify makes a key and a certificate chain for it. A nil issuer makes it self-signed.
func certify(template *x509.Certificate, life time.Duration, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSkew), time.Now().Add(life)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	return &tls.Certificate{Certificate: append([][]byte{der}, issuer.Certificate...), PrivateKey: key}, err
}
