package scrub

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

const key = "sk-0123456789/+&<abcdef"

func TestUsualSpellingsAreOverwritten(t *testing.T) {
	s := Set{}.With(key)
	for _, echo := range []string{key, url.QueryEscape(key), `sk-0123456789\/+\u0026\u003cabcdef`, "sk-0123456789/+&amp;&lt;abcdef"} {
		if got := s.String("a" + echo + "z"); got != "a"+strings.Repeat("*", len(echo))+"z" {
			t.Errorf("%s became %s", echo, got)
		}
	}
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		if got := s.String(base64.StdEncoding.EncodeToString([]byte(user + key + "!"))); strings.Count(got, "*") < len(key)*4/3-1 {
			t.Errorf("base64 after %q became %s", user, got)
		}
	}
}

// pieces is a reader that returns its strings, one for each read.
type pieces []string

func (p *pieces) Read(b []byte) (int, error) {
	if len(*p) == 0 {
		return 0, io.EOF
	}
	n := copy(b, (*p)[0])
	if (*p)[0] = (*p)[0][n:]; (*p)[0] == "" {
		*p = (*p)[1:]
	}
	return n, nil
}

func TestCuttingAStreamUpLetsAtMostThreeBytesOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching(`[ab]{4,14}`), 1, 2).Draw(t, "secrets")
		stream := pieces(rapid.SliceOf(rapid.StringMatching(`[ab]{1,5}`)).Draw(t, "stream"))
		text, s := strings.Join(stream, ""), Set{}
		for _, secret := range secrets {
			s = s.With(secret)
		}
		got, _ := io.ReadAll(s.Reader(&stream))
		whole := s.String(text)
		for i := range text {
			if got[i] != text[i] && (got[i] != '*' || whole[i] != '*') {
				t.Fatalf("byte %d of %s was spoiled: %s", i, text, got)
			}
			for _, secret := range secrets {
				if strings.HasPrefix(text[i:], secret) && strings.Trim(string(got[i+min(3, len(secret)/4):i+len(secret)]), "*") != "" {
					t.Fatalf("%s at %d shows in %s", secret, i, got)
				}
			}
		}
	})
}

func TestOnlyWhatMayBeASecretIsHeldBack(t *testing.T) {
	r := Set{}.With(key).Reader(&pieces{"data: s", "k-0123", "!"})
	for _, want := range []string{"data: s", "k-0123!"} {
		b := make([]byte, 100)
		if n, _ := r.Read(b); string(b[:n]) != want {
			t.Errorf("got %q, want %q", b[:n], want)
		}
	}
}

func frame(head byte, payload string) string {
	return string([]byte{head, byte(len(payload))}) + payload
}

func TestWebSocketMessagesAreScrubbedAcrossFragments(t *testing.T) {
	stars := strings.Repeat("*", len(key))
	long := strings.Repeat("x", maxFragment)
	for in, want := range map[string]string{
		frame(0x01, "<"+key[:9]) + frame(0x89, key) + frame(0x80, key[9:]+">"): frame(0x01, "<") + frame(0x89, stars) + frame(0x80, stars+">"),
		frame(0x81, key[:9]) + frame(0x81, ""):                                 frame(0x81, key[:9]) + frame(0x81, ""),
		"\x82\x7f\x00\x00\x00\x00\x00\x04\x00\x01" + long + "y":                "\x02\x7f\x00\x00\x00\x00\x00\x04\x00\x00" + long + frame(0x80, "y"),
		frame(0xc1, "compressed"):                                              "",
	} {
		if got, _ := io.ReadAll(Set{}.With(key).WebSocket(strings.NewReader(in))); string(got) != want {
			t.Errorf("got %.80q, want %.80q", got, want)
		}
	}
}

func FuzzScrub(f *testing.F) {
	f.Add([]byte(frame(0x01, key[:9]) + frame(0x80, key[9:]) + frame(0x81, key)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := Set{}.With(key)
		_, _ = io.Copy(io.Discard, s.WebSocket(bytes.NewReader(stream)))
		if got, _ := io.ReadAll(s.Reader(iotest.HalfReader(bytes.NewReader(stream)))); len(got) != len(stream) || bytes.Contains(got, []byte(key)) {
			t.Fatalf("got %q", got)
		}
	})
}
