package localstate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

const usersFormat = 1

// Users says how a sandbox's files hold their owners. It stays the same from boot to boot.
type Users struct {
	Version int `json:"version"`
	// Range has the ids that own the files of all users but root and the agent. If it is zero, those are emulated.
	Range idrange.Range `json:"range,omitzero"`
	// PlainLayers marks a sandbox that was made when all of a layer was root's. It goes on seeing those layers so.
	PlainLayers bool `json:"plain_layers,omitempty"`
}

func (d Dir) users() string { return filepath.Join(string(d), "users.json") }

// LoadUsers returns nil if the sandbox has not been given any.
func (d Dir) LoadUsers() (*Users, error) {
	data, err := os.ReadFile(d.users())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	users, err := DecodeUsers(data)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", d.users(), err)
	}
	return users, nil
}

// DecodeUsers reads the JSON form, and returns nil for none.
func DecodeUsers(data []byte) (users *Users, err error) {
	if len(data) == 0 {
		return nil, nil
	}
	if err = json.Unmarshal(data, &users); users != nil && users.Version > usersFormat {
		return nil, fault.ErrNewer
	}
	return users, err
}

// SaveUsers must be called before any file gets one of the range's ids.
func (d Dir) SaveUsers(users Users, durable bool) error {
	users.Version = usersFormat
	data, err := json.Marshal(users)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	if durable {
		return atomicfile.Write(d.users(), data, 0o600)
	}
	return atomicfile.WriteUnsynced(d.users(), data, 0o600)
}

// Helper returns what has all rights over the sandbox's files. Program is agentbox-guest.
func (d Dir) Helper(program string) idrange.Helper {
	h := idrange.Helper{Program: program}
	if users, _ := d.LoadUsers(); users != nil { // without them, other users' files give an error that says so
		h.Range = users.Range
	}
	return h
}
