package layer_test

import (
	"archive/tar"
	"bytes"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/wire"
)

func TestOwnersBesidesRootAndTheAgentAreRecorded(t *testing.T) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range []tar.Header{
		{Name: "db/", Uid: 70, Gid: 71}, {Name: "db/read-only", Uid: 70, Gid: 1000}, {Name: "agents", Uid: 1000},
		{Name: "far", Uid: 70000}, {Name: "twice/", Uid: 70}, {Name: "twice/"},
	} {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
	}
	dir, count := t.TempDir(), 0
	if err := layer.Unpack(&archive, dir, layer.Options{Recorded: &count}); err != nil || count == 0 {
		t.Fatal(count, err)
	}
	for name, want := range map[string]string{"db": "70:71", "db/read-only": "70:1000", "agents": "", "far": "65534:0", "twice": ""} {
		value := make([]byte, 32)
		if n, _ := unix.Getxattr(filepath.Join(dir, name), wire.OwnerAttribute, value); string(value[:max(n, 0)]) != want {
			t.Errorf("%s has %q, want %q", name, value[:max(n, 0)], want)
		}
	}
}
