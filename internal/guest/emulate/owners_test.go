//go:build linux

package emulate

import (
	"testing"

	"pgregory.net/rapid"
)

func TestAnOwnerIsReadAsItWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.Uint32Max(unchanged - 1)
		want := owner{id.Draw(t, "uid"), id.Draw(t, "gid")}
		if got := parseOwner(want.String()); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
	for _, text := range []string{"", "7", "7:", ":7", "7:8:9", "-1:7", "7:4294967295", "4294967296:7", "postgres:7"} {
		if got := parseOwner(text); got != root {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}

func FuzzParseOwner(f *testing.F) {
	f.Add("101:104")
	f.Fuzz(func(t *testing.T, text string) {
		if who := parseOwner(text); who.uid == unchanged || who.gid == unchanged || parseOwner(who.String()) != who {
			t.Errorf("%q is read as %v", text, who)
		}
	})
}

func TestRememberedOwnersAreBounded(t *testing.T) {
	o := owners{remembered: map[inode]owner{}}
	var f file
	for f.Ino = range uint64(maxRemembered + 10) {
		o.remember(&f, agent)
	}
	if who, _ := o.recall(&f); who != agent || len(o.remembered) != maxRemembered {
		t.Errorf("the last file is %v's, of %d files", who, len(o.remembered))
	}
}

// A last part that starts with a slash would be looked up from the guest's root.
func TestTheLastPartOfANameIsInItsFolder(t *testing.T) {
	for name, want := range map[string][2]string{
		"a": {"", "a"}, "/a": {"/", "a"}, "a/b//": {"a/", "b//"}, "//a//b": {"//a//", "b"}, "/": {"/", "."}, "//": {"//", "."},
	} {
		if dir, last := splitLast(name); [2]string{dir, last} != want {
			t.Errorf("%q is split into %q and %q", name, dir, last)
		}
	}
}
