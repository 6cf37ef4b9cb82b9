package gateway

import (
	"bufio"
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/textfile"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	maxBundle      = 1 << 20
	maxCertificate = 16 << 10
)

// CAFile returns the file of further CAs that gateways and sandboxes trust.
func CAFile(dirs home.Dirs) string { return filepath.Join(dirs.Config, "ca.pem") }

// readCAFile returns the text of CAFile, or nil if there is none. The user put
// it there to be used, so one that holds no certificate is refused.
func readCAFile(dirs home.Dirs) ([]byte, error) {
	text, err := textfile.Read(CAFile(dirs), maxBundle)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && len(bytes.TrimSpace(text)) > 0 && !x509.NewCertPool().AppendCertsFromPEM(text) {
		err = fault.Inputf("%s has no certificate", CAFile(dirs))
	}
	return text, fault.Hint(err, "it must be PEM; `openssl x509 -inform der -in FILE` converts a binary certificate")
}

// writeHostCAs writes the certificates that the host's programs trust and those in own, in
// PEM. It runs at every sandbox's start, so it is written to use little memory.
func writeHostCAs(w io.Writer, own []byte) error {
	system := os.Getenv("SSL_CERT_FILE")
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if system != "" {
			break
		} else if _, err := os.Stat(path); err == nil {
			system = path
		}
	}
	out, buffer := bufio.NewWriterSize(w, maxCertificate), make([]byte, maxCertificate)
	pass := func(bundle io.Reader) {
		certificates := bufio.NewScanner(io.LimitReader(bundle, maxBundle))
		certificates.Split(wire.ScanCertificates)
		for certificates.Buffer(buffer, 0); certificates.Scan(); {
			_, _ = out.Write(certificates.Bytes()) // Flush has the error
			_ = out.WriteByte('\n')
		}
	}
	for _, path := range slices.Compact([]string{system, os.Getenv("NODE_EXTRA_CA_CERTS")}) {
		if f, err := os.Open(path); err == nil { // each of them is optional
			pass(f)
			f.Close()
		}
	}
	pass(bytes.NewReader(own))
	return out.Flush()
}

func hostRoots(dirs home.Dirs) *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	var bundle bytes.Buffer
	own, _ := readCAFile(dirs) // Attach reports it
	_ = writeHostCAs(&bundle, own)
	roots.AppendCertsFromPEM(bundle.Bytes())
	return roots
}
