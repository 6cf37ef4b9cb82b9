package session

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/agentbox/agentbox/action"
)

const (
	// glyphChecks bounds how many characters are looked up for each font package.
	glyphChecks = 50
	// glyphsShown is how many missing characters a notice has.
	glyphsShown = 8
)

// findMissingGlyphs prints each argument, a code point in hex, that no font has.
// If fc-list itself fails, it prints nothing.
const findMissingGlyphs = `fc-list -q : || exit 0; for point; do fc-list -q ":charset=$point" || echo "$point"; done`

// noteMissingFonts adds a notice for each font package that typed text needs and
// the sandbox lacks. It runs a command, so it must wait until the run is over.
func (s *Session) noteMissingFonts(ctx context.Context) {
	a := s.options.App
	if a == nil {
		return
	}
	typed := s.typedByFont()
	for _, font := range slices.Sorted(maps.Keys(typed)) {
		args := []string{"sh", "-c", findMissingGlyphs, "sh"}
		for _, r := range typed[font] {
			args = append(args, fmt.Sprintf("%x", r))
		}
		out, _ := s.Runner.Output(ctx, args...) // a hint is no reason to fail the run
		points := strings.Fields(string(out))
		missing := slices.DeleteFunc(typed[font], func(r rune) bool { return !slices.Contains(points, fmt.Sprintf("%x", r)) })
		if len(missing) > 0 {
			s.Trace.Run.Notices = append(s.Trace.Run.Notices, a.fontNotice(font, missing))
		}
	}
}

// typedByFont returns the visible characters beyond ASCII that were typed,
// other than those of secrets, under the package that would have each.
func (s *Session) typedByFont() map[string][]rune {
	typed := map[string][]rune{}
	for _, step := range s.History() {
		if !step.Performed() || step.Action.Type != action.TypeText || step.Action.Secret != "" {
			continue
		}
		for _, r := range s.secrets.hide(step.Action.Text) {
			if r <= unicode.MaxASCII || !unicode.IsPrint(r) || unicode.Is(unicode.Variation_Selector, r) {
				continue
			}
			if font := fontPackage(r); len(typed[font]) < glyphChecks && !slices.Contains(typed[font], r) {
				typed[font] = append(typed[font], r)
			}
		}
	}
	return typed
}

// fontPackage returns the Debian package with a font for r.
func fontPackage(r rune) string {
	in := func(first, last rune) bool { return first <= r && r <= last }
	switch {
	case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Bopomofo),
		in(0x3000, 0x33ff), in(0xfe30, 0xfe4f), in(0xff00, 0xffef): // their punctuation and full-width forms
		return "fonts-noto-cjk"
	case in(0x1f1e6, 0x1f64f), in(0x1f680, 0x1f6ff), in(0x1f7e0, 0x1f7f0), in(0x1f90c, 0x1f9ff), in(0x1fa70, 0x1faff),
		in(0x231a, 0x231b), in(0x23e9, 0x23fa), in(0x2600, 0x27bf), in(0x2b50, 0x2b55):
		return "fonts-noto-color-emoji"
	}
	return "fonts-noto-core"
}

func (a *App) fontNotice(font string, missing []rune) string {
	where := "in " + filepath.Join(a.Path, ManifestFile)
	if a.singleFile {
		where = "in an " + ManifestFile + " beside the program"
	}
	return fmt.Sprintf(`no font in the sandbox has the typed characters %q, so they may show as boxes: add %q to "packages" %s`,
		string(missing[:min(len(missing), glyphsShown)]), font, where)
}
