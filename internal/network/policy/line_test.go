package policy

import (
	"testing"
)

func FuzzALineOfTheFileReadsBack(f *testing.F) {
	for _, line := range []string{"version 1", " Allow\tGET,put Bücher.test:443 /a/** # why", "deny [::1]:80", "# allow a.test"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		r, err := parseLine(line)
		if err != nil || r == nil {
			return
		}
		if again, err := parseLine(r.line()); err != nil || again == nil || again.line() != r.line() {
			t.Errorf("%q is stored as %q, and read as %v, %v", line, r.line(), again, err)
		}
	})
}
