package mirrors

import (
	"cmp"
	"encoding/xml"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const maxSettings = 1 << 20

// Configured returns the mirrors that the user's and the machine's settings name for Python,
// Rust, Maven, Ruby and Yarn, without credentials. It reads no settings of a project, since a
// sandbox may have written those.
func Configured() (urls []*url.URL) {
	home, _ := os.UserHomeDir()
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	cargo := cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(home, ".cargo"))
	for name := range strings.FieldsSeq(`PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL
		RUSTUP_DIST_SERVER YARN_REGISTRY YARN_NPM_REGISTRY_SERVER`) {
		urls = append(urls, addresses(os.Getenv(name))...)
	}
	for _, tool := range []struct {
		keys  string
		files []string
	}{
		{`(extra[-_])?index[-_]url`, []string{os.Getenv("PIP_CONFIG_FILE"), "/etc/pip.conf", config + "/pip/pip.conf", home + "/.pip/pip.conf"}},
		{`((extra-)?index-)?url`, []string{"/etc/uv/uv.toml", config + "/uv/uv.toml"}},
		{`registry|index`, []string{cargo + "/config.toml", cargo + "/config"}},
		{`:?sources`, []string{"/etc/gemrc", home + "/.gemrc"}},
		{`BUNDLE_MIRROR__\S+`, []string{home + "/.bundle/config"}},
		{`registry|npmRegistryServer`, []string{home + "/.yarnrc", home + "/.yarnrc.yml"}},
	} {
		for _, file := range tool.files {
			text, _ := textfile.Read(file, maxSettings) // each of them is optional
			urls = append(urls, addresses(values(string(text), tool.keys))...)
		}
	}
	text, _ := textfile.Read(home+"/.m2/settings.xml", maxSettings)
	var maven struct {
		Mirrors      []string `xml:"mirrors>mirror>url"`
		Repositories []string `xml:"profiles>profile>repositories>repository>url"`
	}
	_ = xml.Unmarshal(text, &maven)
	return append(urls, addresses(strings.Join(slices.Concat(maven.Mirrors, maven.Repositories), " "))...)
}

// values returns the values of some keys in an INI, TOML or YAML file, without comments.
// A value goes on over the lines that hold nothing but an address.
func values(text, keys string) string {
	key := regexp.MustCompile(`^\s*(?:` + keys + `)(?:\s*=|:?\s|:$)`)
	item := regexp.MustCompile(`^\s*(?:- )?["']?https?://`)
	comment := regexp.MustCompile(`(?:^|\s)[#;].*`)
	var found strings.Builder
	inside := false
	for line := range strings.Lines(text) {
		if line = strings.TrimRight(comment.ReplaceAllString(line, ""), " \t\r\n"); line == "" {
			continue
		}
		start := key.FindString(line)
		if inside = start != "" || inside && item.MatchString(line); inside {
			found.WriteString(line[len(start):] + "\n")
		}
	}
	return found.String()
}

// addresses returns the scheme and the host of each HTTP address in text.
func addresses(text string) (urls []*url.URL) {
	for _, address := range regexp.MustCompile(`https?://[^\s"']+`).FindAllString(text, -1) {
		if u, err := url.Parse(address); err == nil && u.Host != "" {
			urls = append(urls, &url.URL{Scheme: u.Scheme, Host: u.Host})
		}
	}
	return urls
}
