package network

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/agentbox/agentbox/internal/wire"
)

func certificate(t testing.TB) string {
	public, private, _ := ed25519.GenerateKey(nil)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestBrowsersKeepTheirOwnSettings(t *testing.T) {
	const modules, newer = "name=the user's\n\n", "home/node/.local/share/pki/nssdb/pkcs11.txt"
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"etc/passwd":    {Data: []byte("root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n")},
		"root/.profile": {}, newer: {Data: []byte(modules)},
		firefoxPolicies: {Data: []byte(`{"policies": {"Certificates": {"Install": ["own.pem"]}, "DisableTelemetry": true}}`)},
	}); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if _, java, err := configure(dir, wire.Network{CA: certificate(t), Inspected: true}, strings.NewReader("")); err != nil || java == "" {
			t.Fatal(java, err)
		}
	}
	for name, want := range map[string]string{
		"root/.pki/nssdb/pkcs11.txt": nssModule, newer: nssModule + modules,
		firefoxPolicies: `{"policies":{"Certificates":{"Install":["own.pem","/` + gatewayCA + `"]},"DisableTelemetry":true}}` + "\n",
	} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestASandboxWithNothingNewToTrustGetsOneFile(t *testing.T) {
	dir := t.TempDir()
	_, java, err := configure(dir, wire.Network{CA: certificate(t)}, strings.NewReader(""))
	if files, _ := filepath.Glob(dir + "/etc/*/*"); err != nil || java != "" || len(files) != 1 {
		t.Errorf("got the options %q, the files %q and %v", java, files, err)
	}
}

func FuzzDecodeCertificates(f *testing.F) {
	f.Add("-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n")
	f.Add("-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n")
	good := certificate(f)
	f.Fuzz(func(t *testing.T, rest string) {
		all := decodeCertificates([]byte(good + rest))
		if _, err := x509.ParseCertificate(all[0]); err != nil {
			t.Fatal(err)
		}
	})
}
