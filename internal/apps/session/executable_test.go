package session

import (
	"strings"
	"testing"
)

func FuzzAProgramsInterpreterIsNamedInIt(f *testing.F) {
	f.Add("#! /usr/bin/env wish\nputs a")
	f.Add("\x7fELF\x02\x01\x01" + strings.Repeat("\x00", 13) + "\x01" + strings.Repeat("\x00", 200))
	f.Fuzz(func(t *testing.T, content string) {
		loader, err := checkELF(strings.NewReader(content))
		if strings.HasPrefix(content, "#!") {
			if loader, err = checkScript(content); err == nil && (loader == "" || strings.ContainsAny(loader, " \r\n")) {
				t.Errorf("the script's interpreter is %q", loader)
			}
		}
		if err == nil && !strings.Contains(content, loader) {
			t.Errorf("the interpreter is %q", loader)
		}
	})
}
