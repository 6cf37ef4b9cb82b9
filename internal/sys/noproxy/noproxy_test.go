package noproxy

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestJoin(t *testing.T) {
	for given, want := range map[string]string{
		"A=b":                              "",
		"NO_PROXY=":                        "NO_PROXY=|no_proxy=",
		"NO_PROXY=a, b|A=c|no_proxy=b,,.d": "NO_PROXY=a,b,.d|no_proxy=a,b,.d",
		"no_proxy=a|NO_PROXY=*":            "NO_PROXY=*|no_proxy=*",
	} {
		if got := strings.Join(Join(strings.Split(given, "|")), "|"); got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
}

func checkJoiningAgainAddsNothing(t *testing.T, a, b string) {
	env := []string{"NO_PROXY=" + a, "no_proxy=" + b}
	if once := Join(env); !slices.Equal(once, Join(append(env, once...))) {
		t.Errorf("%q gave %q", env, once)
	}
}

func TestJoiningAgainAddsNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	list := func() (text string) {
		for range random.IntN(12) {
			text += string("aab.,, *"[random.IntN(8)])
		}
		return text
	}
	for range 1000 {
		checkJoiningAgainAddsNothing(t, list(), list())
	}
}

func FuzzJoin(f *testing.F) {
	f.Add("localhost, .test", "*")
	f.Fuzz(checkJoiningAgainAddsNothing)
}
