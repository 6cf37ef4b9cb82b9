package image

import (
	"regexp"

	"github.com/agentbox/agentbox/internal/image/apt"
)

// releases are the names of Debian's releases that a base may have been built on, by number.
var releases = map[string]string{"11": "bullseye", "12": "bookworm", "13": "trixie", "14": "forky"}

// Release returns the name of the Debian release that layers hold, or "" for any other system.
func (s *Store) Release(layers []Layer) (string, error) {
	root, done, err := s.extract(layers, "etc/os-release", "usr/lib/os-release")
	if err != nil {
		return "", err
	}
	defer done()
	id, codename := apt.Distribution(root)
	for _, known := range releases {
		if id == "debian" && codename == known {
			return known, nil
		}
	}
	return "", nil
}

// ReleaseOf returns the name of the Debian release that has packages in these versions, or ""
// if they do not tell. The version of base-files starts with the release's number, and that of
// a package's stable update ends with it.
func ReleaseOf(versions map[string]string) string {
	if version, ok := versions["base-files"]; ok {
		if number := regexp.MustCompile(`^(\d+)($|[.+])`).FindStringSubmatch(version); number != nil {
			return releases[number[1]]
		}
		return ""
	}
	newest, update := "", regexp.MustCompile(`[+~]deb(\d\d)u\d+$`)
	for _, version := range versions {
		if number := update.FindStringSubmatch(version); number != nil {
			newest = max(newest, number[1])
		}
	}
	return releases[newest]
}
