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

func stored(t *testing.T, edit func(string) string) *Kept {
	k := &Kept{"dev", &Store{Host: Host{Dirs: home.Dirs{State: t.TempDir()}}}}
	record, err := os.ReadFile("testdata/v1.json")
	if err := errors.Join(err, os.MkdirAll(k.Dir(), 0o700), os.WriteFile(k.path("sandbox.json"), []byte(edit(string(record))), 0o600)); err != nil {
		t.Fatal(err)
	}
	return k
}

func TestARecordOfFormat1GivesItsRequest(t *testing.T) {
	k := stored(t, func(record string) string { return record })
	record, err := k.load()
	if err != nil {
		t.Fatal(err)
	}
	r, err := k.plan(nil, record).Request()
	if err != nil || r.Keep != "dev" || r.Dir != "/srv/api/web" || r.Mounts[0].Target != "/srv/api" || r.Duration != 2*time.Hour ||
		r.Limits.Memory != 1<<30 || !slices.Contains(r.Network.Allow, "example.com") || !slices.Equal(record.Env, []string{"A=1"}) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestARecordOfANewerFormatIsRefused(t *testing.T) {
	k := stored(t, func(record string) string { return strings.Replace(record, `"version": 1`, `"version": 3`, 1) })
	if _, err := k.load(); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}
