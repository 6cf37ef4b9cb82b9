package gitguard

import (
	"regexp"
	"strings"
)

const maxConfig = 1 << 20

// A setting has its key as git lists it: the section and the name are in lower case.
type setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// parts splits a key. The subsection starts with its dot, or is "" if there is none.
func (s setting) parts() (section, subsection, name string) {
	first, last := strings.IndexByte(s.Key, '.'), strings.LastIndexByte(s.Key, '.')
	return s.Key[:first], s.Key[first:last], s.Key[last+1:]
}

// These are the lines that git itself writes, and that every version and imitation of it reads alike.
var (
	blankLine   = regexp.MustCompile(`^[ \t]*([#;][^\x00\r]*)?$`)
	sectionLine = regexp.MustCompile(`^[ \t]*\[([A-Za-z0-9-]+)( "(?:[^"\\\x00-\x1f]|\\["\\])*")?\][ \t]*$`)
	settingLine = regexp.MustCompile(`^[ \t]*([A-Za-z][A-Za-z0-9-]*)(?:[ \t]*(=)[ \t]*` +
		`("(?:[^"\\\x00-\x1f]|\\["\\nt])*"|(?:[^"\\#;\x00-\x1f]|\\["\\nt])*?)[ \t]*(?:[#;][^\x00\r]*)?)?$`)
	unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\t`, "\t")
	escape   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
)

// parseConfig reads a strict subset of git's config format. If it has understood every line,
// git reads the same settings. If not, the file must be replaced by what formatConfig makes of them.
func parseConfig(text string) (settings []setting, understood bool) {
	unquote := func(s string) string {
		if strings.HasPrefix(s, `"`) {
			s = s[1 : len(s)-1]
		}
		return unescape.Replace(s)
	}
	understood, prefix := true, ""
	for line := range strings.SplitSeq(text, "\n") {
		if m := sectionLine.FindStringSubmatch(line); m != nil {
			if prefix = strings.ToLower(m[1]) + "."; m[2] != "" {
				prefix += unquote(m[2][1:]) + "."
			}
		} else if m := settingLine.FindStringSubmatch(line); m != nil && prefix != "" {
			s := setting{prefix + strings.ToLower(m[1]), unquote(m[3])}
			if m[2] == "" {
				s.Value = "true"
			}
			settings = append(settings, s)
		} else if !blankLine.MatchString(line) {
			if understood = false; strings.Contains(line, "[") {
				prefix = ""
			}
		}
	}
	return settings, understood
}

func formatConfig(settings []setting) string {
	var text strings.Builder
	last := ""
	for _, s := range settings {
		section, subsection, name := s.parts()
		if subsection != "" {
			section += ` "` + escape.Replace(subsection[1:]) + `"`
		}
		if section != last {
			text.WriteString("[" + section + "]\n")
		}
		value := escape.Replace(s.Value)
		if strings.ContainsAny(value, " #;") {
			value = `"` + value + `"`
		}
		text.WriteString("\t" + name + " = " + value + "\n")
		last = section
	}
	return text.String()
}
