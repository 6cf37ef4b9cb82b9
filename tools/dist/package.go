package main

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/goreleaser/nfpm/v2"
	"github.com/goreleaser/nfpm/v2/deb"
	contents "github.com/goreleaser/nfpm/v2/files"
	"github.com/goreleaser/nfpm/v2/rpm"
)

const description = `disposable Linux computers for AI agents
Gives an agent a shell, a desktop and only the network that it is granted,
and records a run that replays as a test.`

// deb returns the Debian package, which also has the AppArmor profile that Ubuntu needs.
func (r *release) deb(p platform, files tree) ([]byte, error) {
	const debian = "tools/dist/debian/"
	files = files.under("")
	for from, to := range map[string]string{zshCompletion: "share/zsh/vendor-completions/_agentbox", docs + "LICENSE": docs + "copyright"} {
		files[to] = files[from]
		delete(files, from)
	}
	if err := files.read("share/agentbox/apparmor/usr.bin.agentbox", debian+"usr.bin.agentbox", 0o644); err != nil {
		return nil, err
	}
	info := r.packageInfo(p)
	info.Recommends = []string{"uidmap"} // for real users
	info.Scripts = nfpm.Scripts{PostInstall: debian + "postinst", PostRemove: debian + "postrm"}
	return makePackage(deb.Default, info, files)
}

func (r *release) rpm(p platform, files tree) ([]byte, error) {
	info := r.packageInfo(p)
	info.Recommends = []string{"shadow-utils"} // which has newuidmap
	info.RPM.BuildHost = "localhost"           // by default it is this machine's name
	// rpm removes only the folders that a package lists.
	info.Contents = contents.Contents{{Type: contents.TypeDir, Destination: path.Join("/usr", docs)}}
	return makePackage(rpm.DefaultRPM, info, files)
}

func (r *release) packageInfo(p platform) *nfpm.Info {
	return &nfpm.Info{
		Name: "agentbox", Description: description, Maintainer: "The agentbox project", License: "Apache-2.0", Section: "devel",
		Platform: p.os, Arch: p.arch, MTime: r.time, DisableGlobbing: true,
		// To dpkg and rpm, it is a tilde that sorts before a release.
		Version:      strings.ReplaceAll(r.version[1:], "-", "~"),
		Overridables: nfpm.Overridables{Depends: []string{"ca-certificates"}, Suggests: []string{"git"}},
	}
}

// makePackage returns a package that installs files below /usr.
func makePackage(format nfpm.Packager, info *nfpm.Info, files tree) ([]byte, error) {
	staging, err := os.MkdirTemp("", "dist") // nfpm reads only from disk
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(staging)
	for name, f := range files {
		source := filepath.Join(staging, strings.ReplaceAll(name, "/", "_"))
		if err := os.WriteFile(source, f.content, 0o600); err != nil {
			return nil, err
		}
		info.Contents = append(info.Contents, &contents.Content{
			Source: source, Destination: "/usr/" + name, FileInfo: &contents.ContentFileInfo{Mode: os.FileMode(f.mode)},
		})
	}
	var made bytes.Buffer
	err = format.Package(info, &made)
	return made.Bytes(), err
}
