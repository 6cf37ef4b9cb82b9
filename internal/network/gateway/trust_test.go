package gateway

import (
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func TestTheUsersCAIsTrustedHoweverSavedOrElseRefused(t *testing.T) {
	w := newWorld(t)
	text := w.ca.PEM()
	for _, saved := range []string{
		text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
		"\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00", // as PowerShell's > saves it
	} {
		check(t, os.WriteFile(CAFile(w.dirs), []byte(saved), 0o600))
		var bundle strings.Builder
		if check(t, writeHostCAs(&bundle, must(readCAFile(w.dirs)))); !strings.HasSuffix(bundle.String(), text) {
			t.Errorf("%.40q is not in the bundle", saved)
		}
	}
	block, _ := pem.Decode([]byte(text))
	for _, saved := range []string{string(block.Bytes), "<html>", strings.ReplaceAll(text, "\n", " ")} {
		check(t, os.WriteFile(CAFile(w.dirs), []byte(saved), 0o600))
		if _, err := readCAFile(w.dirs); fault.Status(err) != fault.StatusInput || !strings.Contains(fmt.Sprint(err, fault.Hints(err)), "must be PEM") {
			t.Errorf("%.40q: got %v", saved, err)
		}
	}
}
