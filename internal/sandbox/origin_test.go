package sandbox

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/network/secret"
)

func TestAPlaceholderIsFoundAndSwappedAtEveryOffsetInBase64(t *testing.T) {
	from, to := secret.Placeholder("origin", "npm"), secret.Placeholder("fork", "npm")
	file := func(before, placeholder, after string) string {
		return `{"auth": "` + base64.StdEncoding.EncodeToString([]byte(before+placeholder+after)) + `"}`
	}
	for _, before := range []string{"", ":", "a:", "me:"} {
		for _, after := range []string{"", "\n", ":x"} {
			old := file(before, from, after)
			found := slices.ContainsFunc(placeholderMarks(), func(mark string) bool { return strings.Contains(old, mark) })
			if got := string(swapPlaceholders([]byte(old), strings.NewReplacer(from, to))); !found || got != file(before, to, after) {
				t.Errorf("between %q and %q: found %v, and got %s", before, after, found, got)
			}
		}
	}
}
