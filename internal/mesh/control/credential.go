package control

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

const (
	secretLabel = "AGENTBOX MESH SECRET V"
	secretType  = secretLabel + "1"
	secretSize  = 32
	day         = 24 * time.Hour
)

// A secret is the value from which every signing key is derived. So rotating a key stores
// nothing and cannot be missed, and all processes that share the secret get the same keys.
type secret []byte

func loadSecret(path string) (secret, error) {
	stored, err := readOrCreate(path, func() ([]byte, error) {
		fresh := make([]byte, secretSize)
		rand.Read(fresh)
		return pem.EncodeToMemory(&pem.Block{Type: secretType, Bytes: fresh}), nil
	})
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(stored)
	if block != nil && block.Type != secretType && strings.HasPrefix(block.Type, secretLabel) {
		return nil, fault.Inputf("read %s: %w", path, fault.ErrNewer)
	}
	if block == nil || block.Type != secretType || len(block.Bytes) != secretSize {
		return nil, fault.Hint(fault.Inputf("%s is damaged", path), "restore it from a backup")
	}
	return block.Bytes, nil
}

func readOrCreate(path string, create func() ([]byte, error)) ([]byte, error) {
	content, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return content, err
	}
	if content, err = create(); err != nil {
		return nil, err
	}
	return content, atomicfile.Write(path, content, 0o600)
}

func (s secret) key(purpose string) ed25519.PrivateKey {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(purpose))
	return ed25519.NewKeyFromSeed(mac.Sum(nil))
}

// credentialKey returns the key that signs on the day of t.
func (s secret) credentialKey(t time.Time) jose.JSONWebKey {
	date := t.UTC().Format(time.DateOnly)
	return jose.JSONWebKey{Key: s.key("credential " + date), KeyID: date, Algorithm: string(jose.EdDSA), Use: "sig"}
}

// issue signs a credential for a node that has just proved its key.
func (s *Server) issue(n node) (protocol.Credential, error) {
	now, life := s.config.Now(), s.config.CredentialLife
	claims, err := json.Marshal(map[string]any{
		"iss": "agentbox-mesh", "sub": n.ID, "iat": now.Unix(), "exp": now.Add(life).Unix(),
		"role": n.Role, "labels": n.Labels,
	})
	if err != nil {
		return protocol.Credential{}, err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: s.secret.credentialKey(now)}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return protocol.Credential{}, err
	}
	signed, err := signer.Sign(claims)
	if err != nil {
		return protocol.Credential{}, fmt.Errorf("sign a credential: %w", err)
	}
	jwt, err := signed.CompactSerialize()
	return protocol.Credential{JWT: jwt, Role: n.Role, Labels: n.Labels, Life: life}, err
}

// serveKeys publishes the public keys of all credentials that can still be valid. It adds
// tomorrow's key, so that a service that caches the set already has it.
func (s *Server) serveKeys(w http.ResponseWriter, _ *http.Request) {
	var set jose.JSONWebKeySet
	for age := -day; age < s.config.CredentialLife+day; age += day {
		key := s.secret.credentialKey(s.config.Now().Add(-age))
		set.Keys = append(set.Keys, key.Public())
	}
	mesh.Reply(w, set, nil)
}
