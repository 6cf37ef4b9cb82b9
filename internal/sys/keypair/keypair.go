// Package keypair reads a server's certificate and key from PEM files, however
// they were saved. Its errors quote nothing of either.
package keypair

import (
	"crypto/tls"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const maxFile = 1 << 20

// Load reads a chain of certificates and the key of the first. Its errors count as bad input.
func Load(certFile, keyFile string) (*tls.Certificate, error) {
	chain, err := textfile.Read(certFile, maxFile)
	if err != nil {
		return nil, err
	}
	key, err := textfile.Read(keyFile, maxFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fault.Hint(fault.Inputf("%s and %s: %w", certFile, keyFile, err),
			"both are PEM files: the chain with the server's certificate first, and its key without a passphrase")
	}
	return &pair, nil
}
