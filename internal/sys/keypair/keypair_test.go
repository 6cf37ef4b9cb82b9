package keypair

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func TestAPairLoadsHoweverItIsSavedOrItsFileIsNamed(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	leaf, leafErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(leafErr, keyErr); err != nil {
		t.Fatal(err)
	}
	both := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	path := filepath.Join(t.TempDir(), "both.pem")
	for saved, loads := range map[string]bool{
		both: true, "\ufeff" + both: true, strings.ReplaceAll(both, "\n", "\r"): true,
		"": false, string(leaf): false, both + strings.Repeat("\n", maxFile): false,
	} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Load(path, path)
		if (err == nil) != loads || err != nil && (fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), path)) {
			t.Errorf("%.40q: got %v", saved, err)
		}
	}
}
