// Package apt reads a system's apt settings and fetches packages from the
// archives they name, checking each against the archive's signature.
//
// It does the host's half of an installation and runs nothing that it fetches:
// dpkg runs inside a sandbox, which has no network.
package apt

import (
	"iter"
	"strings"
)

// A stanza is one paragraph of a control file, as text.
type stanza string

// stanzas yields the paragraphs of a control file, each with the number of its first line.
func stanzas(text string) iter.Seq2[int, stanza] {
	return func(yield func(int, stanza) bool) {
		var start, end, first, number int
		for line := range strings.Lines(text) {
			number++
			if strings.TrimSpace(line) != "" {
				if start == end {
					first = number
				}
				end += len(line)
				continue
			}
			if start < end && !yield(first, stanza(text[start:end])) {
				return
			}
			end += len(line)
			start = end
		}
		if start < end {
			yield(first, stanza(text[start:end]))
		}
	}
}

// get returns a field's value with its continuation lines, or "".
func (s stanza) get(field string) string {
	var start, end int
	for line := range strings.Lines(string(s)) {
		switch {
		case start > 0 && line[0] != ' ' && line[0] != '\t':
			return strings.TrimSpace(string(s[start:end]))
		case len(line) > len(field) && line[len(field)] == ':' && strings.EqualFold(line[:len(field)], field):
			start = end + len(field) + 1
		}
		end += len(line)
	}
	if start == 0 {
		return ""
	}
	return strings.TrimSpace(string(s[start:]))
}

// Installed returns the version of each package that dpkg's status file lists as installed.
func Installed(status string) map[string]string {
	versions := map[string]string{}
	for _, s := range stanzas(status) {
		if strings.HasSuffix(s.get("Status"), " installed") {
			versions[s.get("Package")] = s.get("Version")
		}
	}
	return versions
}
