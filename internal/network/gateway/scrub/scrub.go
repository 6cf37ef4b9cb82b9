// Package scrub overwrites secrets in replies with the same number of asterisks, so that
// lengths and offsets stay valid. It knows the encodings in which a server may echo a value.
// It cannot stop a server that disguises one on purpose.
package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
)

// A Set holds the byte strings to overwrite. The nil Set changes nothing.
type Set [][]byte

// With returns s with value added, in each of its encodings.
func (s Set) With(value string) Set {
	quoted, _ := json.Marshal(value)
	inJSON := string(quoted[1 : len(quoted)-1])
	spellings := []string{
		value, url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value),
		inJSON, strings.ReplaceAll(inJSON, "/", `\/`), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value),
	}
	// Inside longer base64, such as Basic authentication, a value starts at one of three
	// offsets. Match only the characters that depend on the value alone.
	for offset := range 3 {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			encoded := encoding.EncodeToString(append(make([]byte, offset), value...))
			if from, to := (8*offset+5)/6, 8*(offset+len(value))/6; to-from >= 6 {
				spellings = append(spellings, encoded[from:to])
			}
		}
	}
	for _, spelling := range spellings {
		if spelling != "" && !slices.ContainsFunc(s, func(have []byte) bool { return string(have) == spelling }) {
			s = append(s, []byte(spelling))
		}
	}
	return s
}

// String returns text without the secrets.
func (s Set) String(text string) string {
	return string((&filter{set: s}).next([]byte(text), true))
}

// Header overwrites the secrets in the values of an HTTP header.
func (s Set) Header(header map[string][]string) {
	for _, values := range header {
		for i, value := range values {
			values[i] = s.String(value)
		}
	}
}

// Reader returns r without the secrets, however its reads cut them up.
func (s Set) Reader(r io.Reader) io.Reader { return &reader{from: r, filter: filter{set: s}} }

type reader struct {
	filter
	from  io.Reader
	ready []byte
	err   error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.from.Read(p)
		r.ready = r.next(p[:n], r.err == io.EOF) //nolint:errorlint // readers return it bare
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

// A filter scrubs a stream piece by piece.
type filter struct {
	set Set
	// text is the tail of the stream that could be the start of a secret, and clean is the same
	// after scrubbing. sent is how many of those bytes have been passed on already.
	text, clean []byte
	sent        int
	out         []byte
}

// next takes a piece and returns what can be passed on, valid until the next call.
func (f *filter) next(piece []byte, last bool) []byte {
	f.text, f.clean = append(f.text, piece...), append(f.clean, piece...)
	keep, hold := 0, 0
	for _, secret := range f.set {
		for at, masked := 0, 0; ; at++ {
			i := bytes.Index(f.text[at:], secret)
			if i < 0 {
				break
			}
			at += i
			for masked = max(masked, at); masked < at+len(secret); masked++ {
				f.clean[masked] = '*'
			}
		}
		if last {
			continue
		}
		started := startedAtEnd(f.text, secret)
		keep = max(keep, started)
		// Pass on a very short prefix at once. Holding back every "s" in case "sk-" follows would
		// stall a protocol in which the client must answer first, and a few bytes reveal nothing.
		if started > min(3, len(secret)/4) {
			hold = max(hold, started)
		}
	}
	end := max(f.sent, len(f.text)-hold)
	f.out = append(f.out[:0], f.clean[f.sent:end]...)
	drop := len(f.text) - keep
	f.text, f.clean, f.sent = append(f.text[:0], f.text[drop:]...), append(f.clean[:0], f.clean[drop:]...), end-drop
	return f.out
}

// startedAtEnd returns the length of the longest suffix of text that is a proper prefix of
// secret.
func startedAtEnd(text, secret []byte) int {
	for n := min(len(text), len(secret)-1); n > 0; n-- {
		if text[len(text)-n] == secret[0] && bytes.HasPrefix(secret, text[len(text)-n:]) {
			return n
		}
	}
	return 0
}
