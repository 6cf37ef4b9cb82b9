package main

import (
	"bytes"
	"crypto/md5"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
)

var (
	//go:embed debian/control
	control string
	//go:embed debian/postinst
	postinst []byte
	//go:embed debian/postrm
	postrm []byte
	//go:embed debian/usr.bin.agentbox
	profile []byte
)

// deb returns the Debian package, in the format of deb(5).
func (r *release) deb(p platform, files tree) ([]byte, error) {
	files = files.under("usr")
	for from, to := range map[string]string{zshCompletion: "share/zsh/vendor-completions/_agentbox", docs + "LICENSE": docs + "copyright"} {
		files["usr/"+to] = files["usr/"+from]
		delete(files, "usr/"+from)
	}
	files["usr/share/agentbox/apparmor/usr.bin.agentbox"] = file{profile, 0o644}

	var sums []byte
	size := 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(files[name].content), name)
		size += len(files[name].content)/1024 + 1
	}
	about := tree{
		"control":  {fmt.Appendf(nil, control, debVersion(r.version), p.arch, size), 0o644},
		"md5sums":  {sums, 0o644},
		"postinst": {postinst, 0o755},
		"postrm":   {postrm, 0o755},
	}

	deb := bytes.NewBufferString("!<arch>\n")
	add := func(name string, content []byte) {
		fmt.Fprintf(deb, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s%s", name, r.time.Unix(), 0, 0, 0o100644, len(content), content, "\n"[:len(content)%2])
	}
	add("debian-binary", []byte("2.0\n"))
	for i, part := range []tree{about, files} {
		packed, err := part.pack("./", r.time)
		if err != nil {
			return nil, err
		}
		add([]string{"control.tar.gz", "data.tar.gz"}[i], packed)
	}
	return deb.Bytes(), nil
}

// debVersion keeps the order of versions: to dpkg, it is a tilde that comes before a release.
func debVersion(version string) string { return strings.ReplaceAll(version[1:], "-", "~") }
