package apt

import (
	"bytes"
	"fmt"
	"strings"
)

// Export returns the files, by path, that point an image's own apt at the
// index's archives. They hold no credential, and name no archive that is a
// folder of the host.
func (x *Index) Export() (map[string][]byte, error) {
	files := map[string][]byte{}
	var sources bytes.Buffer
	for i, r := range x.releases {
		if r.source.URL.Scheme == "file" {
			continue
		}
		keyring := "usr/share/keyrings/" + x.system.ID + "-archive-keyring.gpg"
		if !x.system.namesOwnKey(r.source) {
			var keys bytes.Buffer
			for _, key := range r.keys {
				if err := key.Serialize(&keys); err != nil {
					return nil, fmt.Errorf("copy the keys of %s: %w", r.source, err)
				}
			}
			keyring = fmt.Sprintf("etc/apt/keyrings/mirror-%d.gpg", i+1)
			files[keyring] = keys.Bytes()
		}
		fmt.Fprintf(&sources, "Types: deb\nURIs: %s\nSuites: %s\nComponents: %s\nSigned-By: /%s\n",
			withoutCredentials(r.source.URL), r.source.Suite, strings.Join(r.source.Components, " "), keyring)
		if r.source.neverExpires {
			sources.WriteString("Check-Valid-Until: no\n")
		}
		sources.WriteString("\n")
	}
	files["etc/apt/sources.list.d/"+x.system.ID+".sources"] = sources.Bytes()
	return files, nil
}
