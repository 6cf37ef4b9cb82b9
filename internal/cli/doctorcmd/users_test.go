package doctorcmd

import (
	"strings"
	"testing"
)

func TestEmulatedUsersAreExplained(t *testing.T) {
	t.Setenv("AGENTBOX_USERS", "emulated")
	var out strings.Builder
	(&page{out: &out}).users(findUsers(t.Context()))
	for _, want := range []string{"are emulated, because AGENTBOX_USERS is set to emulated.", "--docker is refused", "remedy: unset AGENTBOX_USERS"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("it lacks %q:\n%s", want, &out)
		}
	}
}
