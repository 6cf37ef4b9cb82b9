package apt

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Source is one suite of binary packages at one address.
type Source struct {
	URL        *url.URL
	Suite      string
	Components []string

	file           string   // the file that names it
	signedBy       string   // key files or an armoured key; "" for the system's trusted keys
	architectures  []string // nil for any
	added, removed []string // architectures added to and removed from those
	neverExpires   bool
}

func (s Source) String() string { return withoutCredentials(s.URL) + " " + s.Suite }

func (s Source) serves(arch string) bool {
	return !slices.Contains(s.removed, arch) && (len(s.architectures) == 0 || slices.Contains(slices.Concat(s.architectures, s.added), arch))
}

// withoutCredentials returns u without its user and password.
func withoutCredentials(u *url.URL) string {
	bare := *u
	bare.User = nil
	return bare.String()
}

// readSources reads sources.list and sources.list.d in the folder etc.
func readSources(root fs.FS, etc string) ([]Source, error) {
	parts, _ := fs.Glob(root, path.Join(etc, "sources.list.d/*"))
	var all []Source
	for _, name := range append([]string{path.Join(etc, "sources.list")}, parts...) {
		parse := parseList
		if strings.HasPrefix(path.Base(name), ".") {
			continue
		} else if path.Ext(name) == ".sources" {
			parse = parseDeb822
		} else if path.Ext(name) != ".list" {
			continue
		}
		text, err := readText(root, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		sources, err := parse(text)
		if err != nil {
			return nil, fault.Inputf("/%s %w", name, err)
		}
		for _, source := range sources {
			source.file = name
			all = append(all, source)
		}
	}
	return all, nil
}

// parseList reads the one-line form: deb [OPTION=VALUE ...] URI SUITE COMPONENT...
func parseList(text string) ([]Source, error) {
	var sources []Source
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(strings.ReplaceAll(line, `"`, ""))
		if len(words) == 0 || words[0] != "deb" {
			continue
		}
		var source Source
		rest := strings.Join(words[1:], " ")
		if inside, ok := strings.CutPrefix(rest, "["); ok {
			var options string
			options, rest, _ = strings.Cut(inside, "]")
			for option := range strings.FieldsSeq(options) {
				switch key, value, _ := strings.Cut(option, "="); key {
				case "signed-by":
					source.signedBy = value
				case "arch":
					source.architectures = strings.Split(value, ",")
				case "arch+":
					source.added = strings.Split(value, ",")
				case "arch-":
					source.removed = strings.Split(value, ",")
				case "check-valid-until":
					source.neverExpires = isNo(value)
				}
			}
		}
		if words = strings.Fields(rest); len(words) < 2 {
			return nil, fmt.Errorf("line %d: want an address and a suite", i+1)
		}
		source.Components = words[2:]
		sources = append(sources, source.expand(words[:1], words[1:2])...)
	}
	return sources, nil
}

func parseDeb822(text string) ([]Source, error) {
	var sources []Source
	for line, paragraph := range stanzas(text) {
		lines := slices.DeleteFunc(strings.Split(string(paragraph), "\n"), func(l string) bool { return strings.HasPrefix(l, "#") })
		s := stanza(strings.Join(lines, "\n"))
		words := func(field string) []string { return strings.Fields(s.get(field)) }
		if !slices.Contains(words("Types"), "deb") || isNo(s.get("Enabled")) {
			continue
		}
		if len(words("URIs")) == 0 || len(words("Suites")) == 0 {
			return nil, fmt.Errorf("line %d: want URIs and Suites", line)
		}
		source := Source{
			Components:    words("Components"),
			signedBy:      s.get("Signed-By"),
			architectures: words("Architectures"),
			added:         words("Architectures-Add"),
			removed:       words("Architectures-Remove"),
			neverExpires:  isNo(s.get("Check-Valid-Until")),
		}
		sources = append(sources, source.expand(words("URIs"), words("Suites"))...)
	}
	return sources, nil
}

// expand returns a copy of s for each address and suite. It leaves out an address that is not
// a URL, such as a CD-ROM's label.
func (s Source) expand(addresses, suites []string) (sources []Source) {
	for _, address := range addresses {
		u, err := url.Parse(strings.TrimSuffix(address, "/"))
		if err != nil {
			continue
		}
		for _, suite := range suites {
			s.URL, s.Suite = u, suite
			sources = append(sources, s)
		}
	}
	return sources
}

func isNo(value string) bool {
	return slices.Contains([]string{"no", "false", "off", "0", "without", "disable"}, strings.ToLower(value))
}
