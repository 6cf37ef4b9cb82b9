package redact

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"
)

// whole is the simplest implementation, to compare with: at each place, it redacts the longest
// secret.
func whole(text string, secrets []string) string {
	var clean strings.Builder
	for text != "" {
		longest := 0
		for _, secret := range secrets {
			if strings.HasPrefix(text, secret) {
				longest = max(longest, len(secret))
			}
		}
		if longest > 0 {
			clean.WriteString(mark)
		} else {
			clean.WriteByte(text[0])
		}
		text = text[max(longest, 1):]
	}
	return clean.String()
}

func checkCut(t *testing.T, text string, secrets []string, seed uint64) {
	t.Helper()
	var got strings.Builder
	w, cuts := New(secrets...).Writer(&got), rand.New(rand.NewPCG(seed, 0))
	for rest := text; rest != ""; {
		n := 1 + cuts.IntN(min(len(rest), 6))
		_, _ = w.Write([]byte(rest[:n]))
		rest = rest[n:]
	}
	w.Close()
	if want := whole(text, secrets); got.String() != want {
		t.Fatalf("%q without %q is %q, want %q", text, secrets, got.String(), want)
	}
}

func TestHowWritesAreCutMakesNoDifference(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	word := func(longest int) string {
		letters := make([]byte, r.IntN(longest))
		for i := range letters {
			letters[i] = "ab"[r.IntN(2)]
		}
		return string(letters)
	}
	for i := range uint64(5000) {
		checkCut(t, word(30), []string{word(6), word(6), word(4)}, i)
	}
}

func FuzzWriter(f *testing.F) {
	f.Add("a secret, a secre", "secret", "sec", uint64(1))
	f.Fuzz(func(t *testing.T, text, one, two string, seed uint64) { checkCut(t, text, []string{one, two}, seed) })
}

func TestWhatCannotBeASecretIsNotHeldBack(t *testing.T) {
	var got strings.Builder
	_, _ = New("hunter2").Writer(&got).Write([]byte("password: hun"))
	if got.String() != "password: " {
		t.Errorf("passed on %q", got.String())
	}
}

func TestAnErrorLosesTheSecretAndKeepsItsCause(t *testing.T) {
	err := New("hunter2").Error(fmt.Errorf("log in with hunter2: %w", fs.ErrPermission))
	if shown := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(shown, "hunter2") || !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %s", shown)
	}
}
