package filetree

import (
	"strconv"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func FuzzAQuotedNameReadsBack(f *testing.F) {
	for _, name := range []string{"é.txt", "a b", "\"\\\n\x1b\xff"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		quoted := Quote(name)
		read := quoted
		if strings.HasPrefix(quoted, `"`) {
			read, _ = strconv.Unquote(quoted)
		}
		if read != name || fault.Printable(quoted) != quoted || strings.ContainsAny(quoted, "\n\t") {
			t.Errorf("%q is spelled %q", name, quoted)
		}
	})
}
