package mirrors

import (
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"
)

func TestTheRegistryIsFoundHoweverTheLineIsWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "npmrc")
	t.Setenv("npm_config_userconfig", path)
	t.Setenv("MIRROR", "mirror.test")
	rapid.Check(t, func(t *rapid.T) {
		part := func(pattern string) string { return rapid.StringMatching(pattern).Draw(t, pattern) }
		quote := part(`["']?`)
		text := part(`\x{feff}?(registry=old\r?\n)?[ \t]*registry[ \t]*=[ \t]*`) + quote + part(`https://(mirror\.test|\$\{MIRROR\})/npm/`) + quote +
			part(`[ \t]*([;#] a=b)?\r?\n((;|#|@scope:)registry=other\n)?`)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := fromUserFile(); got != "https://mirror.test/npm/" {
			t.Fatalf("%q gave %q", text, got)
		}
	})
}
