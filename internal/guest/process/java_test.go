package process

import (
	"fmt"
	"testing"
)

func TestJavaOptionsGoBeforeTheUsersAndOnlyOnce(t *testing.T) {
	for own, want := range map[string]string{
		"A=1":                      "[A=1 JAVA_TOOL_OPTIONS=-Dours]",
		"JAVA_TOOL_OPTIONS=-Xmx1g": "[JAVA_TOOL_OPTIONS=-Dours -Xmx1g]",
	} {
		if got := fmt.Sprint(withJavaOptions(withJavaOptions([]string{own}, "-Dours"), "-Dours")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := withJavaOptions(nil, ""); got != nil {
		t.Errorf("without options: %q", got)
	}
}
