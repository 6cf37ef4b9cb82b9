package home

import (
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

const maxName = 63

// CheckName returns an error unless name is valid for a kept sandbox or a token. A valid name
// is safe as a file's name.
func CheckName(name string) error {
	foreign := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.", r)
	}
	if name == "" || len(name) > maxName || strings.ContainsFunc(name, foreign) || strings.ContainsAny(name[:1], "-_.") {
		return fault.Inputf("name %.80q: want up to %d letters, digits and \"-_.\", starting with a letter or digit", name, maxName)
	}
	return nil
}
