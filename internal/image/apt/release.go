package apt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"

	"github.com/agentbox/agentbox/internal/fault"
)

const maxRelease = 16 << 20

// A release is a source's signed table of contents.
type release struct {
	stanza
	source Source
	keys   openpgp.EntityList
}

func (c *Client) release(ctx context.Context, system *System, source Source) (*release, error) {
	var signed []byte
	err := c.get(ctx, source.URL.JoinPath("dists", source.Suite, "InRelease"), func(body io.Reader) (err error) {
		signed, err = readAtMost(body, maxRelease, "InRelease")
		return err
	})
	if err != nil {
		return nil, err
	}
	source.neverExpires = source.neverExpires || isNo(c.settings["acquire::check-valid-until"])
	r := &release{source: source}
	if r.keys, err = system.keys(source); err == nil {
		err = r.verify(signed)
	}
	if err != nil {
		return nil, fault.Hint(fmt.Errorf("verify %s: %w", source, err), "check the clock, and that the archive's keyring package is up to date")
	}
	return r, nil
}

func (r *release) verify(signed []byte) error {
	block, _ := clearsign.Decode(signed)
	if block == nil {
		return errors.New("InRelease is not signed")
	}
	if _, err := block.VerifySignature(r.keys, nil); err != nil {
		return fmt.Errorf("bad signature: %w", err)
	}
	r.stanza = stanza(block.Plaintext)
	// Check the suite, or a mirror could serve the validly signed file of an older one.
	if suite := r.source.Suite; suite != r.get("Suite") && suite != r.get("Codename") && !strings.HasPrefix(suite, r.get("Codename")+"-") {
		return fmt.Errorf("the mirror serves %.50q in its place", r.get("Codename"))
	}
	if until := r.get("Valid-Until"); until != "" && !r.source.neverExpires {
		end, err := time.Parse("Mon, 2 Jan 2006 15:04:05 MST", strings.Replace(until, "+0000", "UTC", 1))
		if err != nil || time.Now().After(end) {
			return fmt.Errorf("it expired on %.50q", until)
		}
	}
	return nil
}

// lookup finds a file by its name below the suite's folder.
func (r *release) lookup(name string) (file, bool) {
	for line := range strings.Lines(r.get("SHA256")) {
		if words := strings.Fields(line); len(words) == 3 && words[2] == name {
			size, err := strconv.ParseInt(words[1], 10, 64)
			return file{path.Join("dists", r.source.Suite, name), words[0], size}, err == nil
		}
	}
	return file{}, false
}

// keys returns the keys that may sign source.
func (s *System) keys(source Source) (openpgp.EntityList, error) {
	if strings.Contains(source.signedBy, "-----BEGIN") {
		var armoured strings.Builder
		for line := range strings.Lines(source.signedBy) {
			armoured.WriteString(strings.TrimPrefix(strings.TrimSpace(line), ".") + "\n")
		}
		return parseKeys([]byte(armoured.String()))
	}
	var keys openpgp.EntityList
	if source.signedBy == "" {
		parts, _ := fs.Glob(s.root, path.Join(s.etc, "trusted.gpg.d/*.[ag][sp][cg]"))
		for _, name := range append(parts, path.Join(s.etc, "trusted.gpg")) {
			more, _ := s.readKeys(name) // as in apt, one unusable file does not spoil the others
			keys = append(keys, more...)
		}
	}
	for name := range strings.FieldsSeq(strings.ReplaceAll(source.signedBy, ",", " ")) {
		more, err := s.readKeys(name)
		if err != nil {
			return nil, fmt.Errorf("read key %s: %w", name, err)
		}
		keys = append(keys, more...)
	}
	return keys, nil
}

func (s *System) readKeys(name string) (openpgp.EntityList, error) {
	data, err := readFile(s.root, name)
	if err != nil {
		return nil, err
	}
	return parseKeys(data)
}

func parseKeys(data []byte) (openpgp.EntityList, error) {
	if bytes.Contains(data, []byte("-----BEGIN PGP")) {
		return openpgp.ReadArmoredKeyRing(bytes.NewReader(data))
	}
	return openpgp.ReadKeyRing(bytes.NewReader(data))
}
