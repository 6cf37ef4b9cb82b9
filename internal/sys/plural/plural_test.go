package plural_test

import (
	"testing"

	"github.com/agentbox/agentbox/internal/sys/plural"
)

func TestTheNounAgreesWithTheNumber(t *testing.T) {
	for _, c := range []struct {
		n          int
		noun, want string
	}{
		{0, "layer", "0 layers"},
		{1, "sandbox", "1 sandbox"},
		{2, "sandbox", "2 sandboxes"},
		{3, "branch", "3 branches"},
		{21, "changed file", "21 changed files"},
	} {
		if got := plural.Count(c.n, c.noun); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
