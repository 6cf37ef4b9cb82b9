package sandbox

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/home"
)

func stored(t *testing.T, edit func(string) string) Box {
	b := Box{Name: "dev", Dirs: home.Dirs{State: t.TempDir()}}
	record, err := os.ReadFile("testdata/v1.json")
	if err := errors.Join(err, os.MkdirAll(b.Path(""), 0o700), os.WriteFile(b.Path("sandbox.json"), []byte(edit(string(record))), 0o600)); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestARecordOfFormat1GivesItsRequest(t *testing.T) {
	b := stored(t, func(record string) string { return record })
	record, err := b.Load()
	if err != nil {
		t.Fatal(err)
	}
	r, err := record.Resolve(b)
	if err != nil || r.Keep != "dev" || r.Dir != "/srv/api/web" || r.Mounts[0].Target != "/srv/api" || r.Duration != 2*time.Hour ||
		r.Limits.Memory != 1<<30 || !slices.Contains(r.Network.Allow, "example.com") || !slices.Equal(record.Env, []string{"A=1"}) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestARecordOfANewerFormatIsRefused(t *testing.T) {
	b := stored(t, func(record string) string { return strings.Replace(record, `"version": 1`, `"version": 2`, 1) })
	if _, err := b.Load(); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}
