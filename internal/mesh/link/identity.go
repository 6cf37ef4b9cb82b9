package link

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

const (
	identityFile    = "identity.json"
	credentialFile  = "credential" // exists once the node is enrolled
	identityVersion = 1
)

// An identity is saved before its token is sent, so that an enrolment whose reply
// was lost is repeated with the same key.
type identity struct {
	Version      int      `json:"version"`
	ControlPlane string   `json:"control_plane"`
	Pin          mesh.Pin `json:"pin,omitempty"`
	TokenID      string   `json:"token_id"`
	Seed         []byte   `json:"key"`

	enrolled bool
}

func (id identity) key() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(id.Seed) }

func (id identity) public() ed25519.PublicKey { return id.key().Public().(ed25519.PublicKey) }

// Enrolled reports whether dir holds the identity of a node that has enrolled.
func Enrolled(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, credentialFile))
	return err == nil
}

// A folder is where an identity is stored. The empty string stores nothing.
type folder string

// load returns the zero identity if there is none.
func (f folder) load() (id identity, err error) {
	path := filepath.Join(string(f), identityFile)
	if f == "" {
		return id, nil
	}
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return id, nil
	} else if err != nil {
		return id, err
	}
	err = json.Unmarshal(stored, &id)
	switch {
	case id.Version > identityVersion:
		return id, fault.Hint(fault.Inputf("%s is version %d, from a later release", path, id.Version), "upgrade agentbox")
	case err != nil || len(id.Seed) != ed25519.SeedSize:
		return id, fault.Hint(fault.Inputf("%s is damaged", path), "remove it, and enrol again with a fresh token")
	}
	id.enrolled = Enrolled(string(f))
	return id, nil
}

// create replaces the identity with a new one, to be enrolled by token.
func (f folder) create(controlPlane string, token mesh.Token) (identity, error) {
	id := identity{Version: identityVersion, ControlPlane: controlPlane, Pin: token.Pin, TokenID: token.ID(), Seed: make([]byte, ed25519.SeedSize)}
	rand.Read(id.Seed)
	if f == "" {
		return id, nil
	}
	if err := os.Remove(filepath.Join(string(f), credentialFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	if err := atomicfile.WriteJSON(filepath.Join(string(f), identityFile), id, 0o600); err != nil {
		return id, fmt.Errorf("save the node's identity: %w", err)
	}
	return id, nil
}

func (f folder) saveCredential(jwt string) error {
	if f == "" {
		return nil
	}
	return atomicfile.Write(filepath.Join(string(f), credentialFile), []byte(jwt+"\n"), 0o600)
}
