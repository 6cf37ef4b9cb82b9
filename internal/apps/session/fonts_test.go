package session

import (
	"strings"
	"testing"

	"github.com/agentbox/agentbox/action"
)

func TestTypedTextWithoutGlyphsNamesItsFontPackage(t *testing.T) {
	t.Parallel()
	s := start(t, map[string]string{ManifestFile: plainMover}, "PIN=비밀번호")
	do(t, s, action.Action{Type: action.TypeText, Text: "Grüße שלום 世界。世 🧠\uFE0F ก 비밀번호"})
	do(t, s, action.Action{Type: action.TypeText, Text: "秘", Secret: "WORD"})
	notices := strings.Join(finish(t, s, nil).Notices, "\n")
	for _, want := range []string{
		`"世界。", so they may show as boxes: add "fonts-noto-cjk" to "packages"`,
		`"🧠", so they may show as boxes: add "fonts-noto-color-emoji"`,
		`"ก", so they may show as boxes: add "fonts-noto-core"`,
	} {
		if !strings.Contains(notices, want) {
			t.Errorf("the notices lack %s:\n%s", want, notices)
		}
	}
	if strings.ContainsAny(notices, "üש비秘") {
		t.Errorf("a notice has a character of the desktop's font, or of a secret:\n%s", notices)
	}
}
