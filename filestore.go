package agentbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

const leaseFormat = 1

// A fileStore is a folder with ID.json for each record and ID.lock for each
// claim. Records are not synced: a power cut ends a local sandbox too, and any
// other is found again in its provider's list.
type fileStore string

type leaseFile struct {
	Version int `json:"version"`
	LeaseInfo
}

func (s fileStore) path(name string) string { return filepath.Join(string(s), name) }

func (s fileStore) Owner(ctx context.Context) (string, error) {
	if owner, err := os.ReadFile(s.path("owner")); err == nil {
		return string(owner), nil
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return "", err
	}
	lock, err := filelock.Lock(ctx, s.path("lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	owner, err := os.ReadFile(s.path("owner"))
	if errors.Is(err, fs.ErrNotExist) {
		owner = []byte(newID())
		err = atomicfile.Write(s.path("owner"), owner, 0o600)
	}
	return string(owner), err
}

func (s fileStore) Claim(_ context.Context, id string) (Claim, error) {
	if !validID(id) {
		return nil, fmt.Errorf("claim lease: %.40q is no ID", id)
	}
	lock, err := filelock.TryLock(s.path(id + ".lock"))
	if errors.Is(err, filelock.ErrHeld) {
		return nil, ErrInUse
	} else if err != nil {
		return nil, err
	}
	return fileClaim{s, s.path(id + ".json"), lock}, nil
}

func (s fileStore) List(context.Context) ([]LeaseInfo, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil {
		return nil, err
	}
	var leases []LeaseInfo
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), ".json")
		if !ok || !validID(id) {
			continue
		}
		data, err := os.ReadFile(s.path(entry.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		var record leaseFile
		if json.Unmarshal(data, &record) != nil {
			// Torn by a power cut. With no provider and no deadline, it is swept.
			record = leaseFile{LeaseInfo: LeaseInfo{State: Stopping}}
		}
		if record.Version > leaseFormat {
			return nil, fault.Hint(fmt.Errorf("read %s: format %d is newer than this program", s.path(entry.Name()), record.Version),
				"upgrade agentbox")
		}
		record.ID = id
		leases = append(leases, record.LeaseInfo)
	}
	return leases, nil
}

// dropClaims removes the claims of those who were killed before they had stored
// their record, or after they had deleted it.
func (s fileStore) dropClaims(ctx context.Context) error {
	entries, err := os.ReadDir(string(s))
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), ".lock")
		if !ok || s.has(id) {
			continue
		}
		if claim, failed := s.Claim(ctx, id); failed == nil {
			if !s.has(id) {
				err = errors.Join(err, claim.Delete(ctx))
			}
			claim.Close()
		}
	}
	return err
}

func (s fileStore) has(id string) bool {
	_, err := os.Stat(s.path(id + ".json"))
	return !errors.Is(err, fs.ErrNotExist)
}

type fileClaim struct {
	store  fileStore
	record string
	lock   *os.File
}

func (c fileClaim) Save(ctx context.Context, info LeaseInfo, admit func([]LeaseInfo) error) error {
	if admit != nil {
		lock, err := filelock.Lock(ctx, c.store.path("lock"))
		if err != nil {
			return err
		}
		defer lock.Close()
		stored, err := c.store.List(ctx)
		if err != nil {
			return err
		}
		if err := admit(stored); err != nil {
			return err
		}
	}
	data, err := json.Marshal(leaseFile{leaseFormat, info})
	if err != nil {
		return err
	}
	return atomicfile.WriteUnsynced(c.record, data, 0o600)
}

func (c fileClaim) Delete(context.Context) error {
	if err := atomicfile.Remove(c.record); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (c fileClaim) Close() error { return errors.Join(os.Remove(c.lock.Name()), c.lock.Close()) }
