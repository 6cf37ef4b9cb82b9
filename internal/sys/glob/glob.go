// Package glob matches paths against one pattern in the syntax of gitignore.
package glob

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// The limits of a pattern. Each ** multiplies the ways in which a path can be split.
const (
	MaxLength      = 1024
	maxDoubleStars = 3
)

// A Glob is a checked pattern.
type Glob struct {
	pattern  string   // in doublestar's syntax
	names    []string // the pattern's parts
	anchored bool     // it is about the whole path, and not only the last name
	dirOnly  bool
	literal  bool
}

// Parse reads a pattern. A leading "./" means what a leading "/" does. It refuses
// negation and POSIX classes, and what git would take as matching nothing.
func Parse(text string) (Glob, error) {
	g, err := parse(text)
	if err != nil {
		return g, fmt.Errorf("glob %.80q: %w", text, err)
	}
	return g, nil
}

func parse(text string) (g Glob, _ error) {
	switch {
	case len(text) > MaxLength:
		return g, fmt.Errorf("it is over the limit of %d bytes", MaxLength)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) }):
		return g, errors.New("it has a character that does not print; write ? for that")
	case strings.TrimSpace(text) != text:
		return g, errors.New("it starts or ends with a space; write [ ] for that")
	case strings.HasPrefix(text, "!"):
		return g, errors.New(`it cannot be negated; write \! if the name itself starts that way`)
	case strings.HasPrefix(text, "~/"):
		return g, errors.New("it must be relative to the folder")
	case strings.Contains(text, "[:"):
		return g, errors.New("classes such as [:digit:] are not supported; write a range such as [0-9]")
	}
	if strings.HasPrefix(text, "./") {
		text = text[1:]
	}
	text, g.dirOnly = strings.CutSuffix(text, "/")
	g.anchored, g.literal = strings.Contains(text, "/"), !strings.ContainsAny(text, "*?[")
	var names []string
	doubleStars := 0
	for name := range strings.SplitSeq(strings.TrimPrefix(text, "/"), "/") {
		if name == "" || name == "." || name == ".." {
			return g, errors.New(`it must name something in the folder, without an empty, "." or ".." part`)
		}
		if name = translate(name); name == "**" {
			doubleStars++
		}
		names = append(names, name)
	}
	if doubleStars > maxDoubleStars {
		return g, fmt.Errorf("it has ** more than %d times", maxDoubleStars)
	}
	if names[len(names)-1] == "**" { // all that is in a folder, but not the folder
		names = append(names, "*")
	}
	for _, name := range names {
		if !doublestar.ValidatePattern(name) {
			return g, errors.New(`it has a [ that is not closed, or a \ that escapes nothing`)
		}
	}
	g.pattern, g.names = strings.Join(names, "/"), names
	return g, nil
}

// translate rewrites one name for doublestar. That gives a meaning to braces and to a run
// of stars next to other characters, and lets a negated class match a slash.
func translate(name string) string {
	if len(name) > 1 && strings.Trim(name, "*") == "" {
		return "**"
	}
	var out []byte
	for i, afterStar, inClass := 0, false, false; i < len(name); i++ {
		c := name[i]
		switch {
		case c == '\\' && i+1 < len(name):
			i++
			out = append(out, c, name[i])
		case !inClass && (strings.HasPrefix(name[i:], "[!") || strings.HasPrefix(name[i:], "[^")):
			i++
			out = append(out, "[!/-/"...)
		case c == '{' || c == '}':
			out = append(out, '\\', c)
		case c != '*' || !afterStar:
			out = append(out, c)
		}
		afterStar, inClass = c == '*', c == '[' || inClass && c != ']'
	}
	return string(out)
}

// Literal reports whether the pattern has no wildcard.
func (g Glob) Literal() bool { return g.literal }

// Match reports whether the pattern names a clean, relative path itself, as
// opposed to a folder above it.
func (g Glob) Match(name string, isDir bool) bool {
	if !g.anchored {
		name = path.Base(name)
	}
	return (isDir || !g.dirOnly) && doublestar.MatchUnvalidated(g.pattern, name)
}

// MayMatchBelow reports whether the pattern could name something in the folder dir.
func (g Glob) MayMatchBelow(dir string) bool {
	if !g.anchored {
		return true
	}
	rest := g.names
	for name := range strings.SplitSeq(dir, "/") {
		if rest[0] == "**" {
			return true
		}
		if len(rest) == 1 || !doublestar.MatchUnvalidated(rest[0], name) {
			return false
		}
		rest = rest[1:]
	}
	return true
}

// Anchored reports whether the pattern is about a whole path, and not about a name at any depth.
func (g Glob) Anchored() bool { return g.anchored }

// Quote returns a pattern for that one path. A character that no pattern may have becomes a wildcard.
func Quote(path string) string {
	var pattern strings.Builder
	for _, r := range path {
		switch {
		case r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf):
			pattern.WriteByte('?')
		case unicode.IsSpace(r):
			pattern.WriteString("[" + string(r) + "]")
		case strings.ContainsRune(`*?[\!~:`, r):
			pattern.WriteString(`\` + string(r))
		default:
			pattern.WriteRune(r)
		}
	}
	return pattern.String()
}
