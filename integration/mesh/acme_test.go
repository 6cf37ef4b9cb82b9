//go:build integration

package mesh

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/testenv"
)

// Pebble is Let's Encrypt's own test server. It checks the challenge for real.
func TestACertificateComesFromAnACMEServer(t *testing.T) {
	u := newUser(t)
	borrowed := httptest.NewTLSServer(nil) // for its certificate, which Pebble serves
	defer borrowed.Close()
	key, err := x509.MarshalPKCS8PrivateKey(borrowed.TLS.Certificates[0].PrivateKey)
	meshtest.Check(t, err)
	certFile := u.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: borrowed.Certificate().Raw})))
	keyFile := u.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	acme, management, plane := meshtest.Reserve(t), meshtest.Reserve(t), meshtest.Reserve(t)
	u.env = append(u.env, "SSL_CERT_FILE="+certFile, "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0")
	u.start(acme, testenv.Need(t, "pebble"), "-dnsserver", resolveToLoopback(t), "-config", u.write("pebble.json", fmt.Sprintf(
		`{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %q, "tlsPort": %s}}`,
		acme, management, certFile, keyFile, port(plane))))
	u.start(plane, u.program, "mesh", "serve", "--host", "mesh.test", "--listen", plane, "--acme", "--acme-directory", "https://"+acme+"/dir")

	resp, err := borrowed.Client().Get("https://" + management + "/roots/0")
	meshtest.Check(t, err)
	defer resp.Body.Close()
	root, err := io.ReadAll(resp.Body)
	meshtest.Check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(root)
	for name, want := range map[string]bool{"mesh.test": true, "other.test": false} {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{ServerName: name, RootCAs: roots}}}
		resp, err := client.Get("https://" + plane + "/healthz")
		if err == nil {
			resp.Body.Close()
		}
		if (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// resolveToLoopback serves DNS in which every name is 127.0.0.1, and returns its address.
func resolveToLoopback(t *testing.T) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	meshtest.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			if m.Response = true; m.Questions[0].Type == dnsmessage.TypeA {
				header := dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET}
				m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}}}
			}
			if reply, err := m.Pack(); err == nil {
				_, _ = conn.WriteTo(reply, from) // Pebble reports a missing answer
			}
		}
	}()
	return conn.LocalAddr().String()
}
