package upload

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
)

func TestAFileThatAMountCoversIsNotCopied(t *testing.T) {
	dir, blank := t.TempDir(), filepath.Join(t.TempDir(), "blank")
	for name, content := range map[string]string{dir + "/args": "token=hidden", dir + "/notes": "shown", blank: ""} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var packed bytes.Buffer
	if err := Pack(&packed, []agentbox.Mount{{Source: dir, Target: "/app"}, {Source: blank, Target: "/app/args"}}); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{"token=hidden": false, "shown": true, "0/args": true} {
		if strings.Contains(packed.String(), text) != want {
			t.Errorf("that the archive has %q is %v", text, !want)
		}
	}
}
