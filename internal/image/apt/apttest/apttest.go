// Package apttest makes signed Debian archives for tests.
package apttest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/klauspost/compress/gzip"

	"github.com/agentbox/agentbox/internal/image/layer/layertest"
)

// An Archive is the files of a mirror, to be served with http.FileServerFS.
type Archive struct {
	Files fstest.MapFS
	Key   []byte // public, in the binary form

	t      testing.TB
	signer *openpgp.Entity
}

// New returns an empty archive with a key of its own.
func New(t testing.TB) *Archive {
	signer, err := openpgp.NewEntity("archive", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	if err != nil {
		t.Fatal(err)
	}
	var key bytes.Buffer
	if err := signer.Serialize(&key); err != nil {
		t.Fatal(err)
	}
	return &Archive{fstest.MapFS{}, key.Bytes(), t, signer}
}

// A Package is what goes into a .deb. Files and Scripts are in layertest's notation.
type Package struct {
	Name, Version  string
	Fields         string // more lines of the control file
	Files, Scripts []string
}

// Publish adds a suite whose main component has packages for arch. Fields are
// more lines of its Release file.
func (a *Archive) Publish(suite, arch, fields string, packages ...Package) {
	var list bytes.Buffer
	for _, p := range packages {
		control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: test\n%s", p.Name, p.Version, p.Fields)
		control = strings.TrimSpace(control) + "\n"
		deb := []byte("!<arch>\n")
		for i, member := range [][]byte{[]byte("2.0\n"), layertest.Tar(a.t, append(p.Scripts, "./control="+control)...), layertest.Tar(a.t, p.Files...)} {
			name := []string{"debian-binary", "control.tar", "data.tar"}[i]
			deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8d%-10d`\n%s", name, 0, 0, 0, 644, len(member), member)
		}
		name := "pool/" + p.Name + "_" + p.Version + ".deb"
		a.Files[name] = &fstest.MapFile{Data: deb}
		fmt.Fprintf(&list, "%sFilename: %s\nSize: %d\nSHA256: %x\n\n", control, name, len(deb), sha256.Sum256(deb))
	}
	name := "main/binary-" + arch + "/Packages.gz"
	packed := a.through(list.String(), func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil })
	release := fmt.Sprintf("Codename: %s\nSHA256:\n %x %d %s\n%s\n", suite, sha256.Sum256(packed), len(packed), name, fields)
	a.Files["dists/"+suite+"/"+name] = &fstest.MapFile{Data: packed}
	a.Files["dists/"+suite+"/InRelease"] = &fstest.MapFile{Data: a.through(release, func(w io.Writer) (io.WriteCloser, error) {
		return clearsign.Encode(w, a.signer.PrivateKey, nil)
	})}
}

func (a *Archive) through(text string, filter func(io.Writer) (io.WriteCloser, error)) []byte {
	var out bytes.Buffer
	w, err := filter(&out)
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	if err != nil || w.Close() != nil {
		a.t.Fatal("write archive: ", err)
	}
	return out.Bytes()
}
