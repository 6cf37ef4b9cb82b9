package apt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const maxSettingsFile = 16 << 20

// ErrNoSources reports a system that names no archive of its own distribution.
var ErrNoSources = errors.New("no apt source for the distribution's own packages")

// A System is the host or an image, as far as apt is concerned.
type System struct {
	ID       string   // from os-release, such as "debian"
	Codename string   // such as "bookworm"
	Sources  []Source // the distribution's own, without backports

	root fs.FS
	etc  string
}

// ReadImage reads the settings of the file system root. Since an image is not
// trusted, it can name no file of the host as a source.
func ReadImage(root fs.FS, arch string) (*System, error) {
	return readSystem(root, "etc/apt", arch, "http", "https")
}

// ReadHost reads the host's settings. Root is the host's file system.
func ReadHost(root fs.FS, settings Settings, arch string) (*System, error) {
	return readSystem(root, settings.etc(), arch, "http", "https", "file")
}

func readSystem(root fs.FS, etc, arch string, schemes ...string) (*System, error) {
	s := &System{root: root, etc: etc}
	s.ID, s.Codename = Distribution(root)
	sources, err := readSources(root, etc)
	if err != nil {
		return nil, fmt.Errorf("read apt sources: %w", err)
	}
	var resigned []Source
	for _, source := range sources {
		source.URL = s.firstMirror(source.URL)
		release, pocket, _ := strings.Cut(source.Suite, "-")
		switch {
		case !slices.Contains(schemes, source.URL.Scheme), len(source.Components) == 0:
		case !source.serves(arch):
		case !slices.Contains([]string{s.Codename, "stable", "oldstable", "testing", "unstable", "sid"}, release):
		case !slices.Contains([]string{"", "updates", "security"}, pocket):
		case source.signedBy == "" || s.namesOwnKey(source):
			s.Sources = append(s.Sources, source)
		case release == s.Codename && slices.Contains(source.Components, "main"):
			resigned = append(resigned, source)
		}
	}
	if len(s.Sources) == 0 { // a company's mirror may sign with a key of its own
		s.Sources = resigned
	}
	if len(s.Sources) == 0 {
		return nil, ErrNoSources
	}
	return s, nil
}

// Distribution returns the ID and codename in root's os-release, which are empty if it has none.
func Distribution(root fs.FS) (id, codename string) {
	text, err := readText(root, "etc/os-release")
	if err != nil {
		text, _ = readText(root, "usr/lib/os-release")
	}
	return ParseDistribution(text)
}

// ParseDistribution is [Distribution] for the text of an os-release file.
func ParseDistribution(text string) (id, codename string) {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = strings.Trim(value, `"'`)
	}
	return values["ID"], values["VERSION_CODENAME"]
}

func (s *System) namesOwnKey(source Source) bool {
	return strings.Contains(source.signedBy, s.ID+"-archive")
}

// isSurelyOwn reports whether a source is certainly the distribution's own. For any other,
// only its Release file can tell.
func (s *System) isSurelyOwn(source Source) bool {
	base := path.Base(source.file)
	return s.namesOwnKey(source) || base == "sources.list" || strings.HasPrefix(base, s.ID+".")
}

// firstMirror follows the mirror+file form of Debian's cloud images.
func (s *System) firstMirror(u *url.URL) *url.URL {
	if u.Scheme != "mirror+file" {
		return u
	}
	list, _ := readText(s.root, u.Path)
	for word := range strings.FieldsSeq(list) {
		if mirror, err := url.Parse(strings.TrimSuffix(word, "/")); err == nil && mirror.Host != "" {
			return mirror
		}
	}
	return u
}

// Retarget returns the same mirrors for a release of the distribution.
func (s *System) Retarget(codename string) *System {
	if codename == "" {
		return s
	}
	other := *s
	other.Codename, other.Sources = codename, nil
	for _, source := range s.Sources {
		// A mirror may know the system's own release only as "stable". "testing" and "unstable" move on to the next.
		if release, _, _ := strings.Cut(source.Suite, "-"); codename != s.Codename || !strings.HasSuffix(release, "stable") || release == "unstable" {
			source.Suite = codename + source.Suite[len(release):]
		}
		same := func(o Source) bool {
			return o.String() == source.String() && slices.Equal(o.Components, source.Components)
		}
		if !slices.ContainsFunc(other.Sources, same) {
			other.Sources = append(other.Sources, source)
		}
	}
	return &other
}

// Mirrors returns the addresses of the sources.
func (s *System) Mirrors() (urls []*url.URL) {
	for _, source := range s.Sources {
		urls = append(urls, source.URL)
	}
	return urls
}

func readFile(root fs.FS, name string) ([]byte, error) {
	file, err := root.Open(cmp.Or(strings.TrimPrefix(path.Clean("/"+name), "/"), "."))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAtMost(file, maxSettingsFile, name)
}

func readAtMost(r io.Reader, limit int64, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, limit>>20)
	}
	return data, err
}

func readText(root fs.FS, name string) (string, error) {
	data, err := readFile(root, name)
	if text, err := textfile.Decode(data); err == nil { // if it is not valid text, use it as it is: apt allows a comment in any encoding
		data = text
	}
	return string(data), err
}
