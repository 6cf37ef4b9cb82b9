package clone

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

func TestOnlyTheAgentsLinesAreKept(t *testing.T) {
	for _, c := range []struct{ committed, users, agents, want string }{
		{"a b c", "U b c", "U b A", "a b A"},
		{"a b c", "U b c", "U A c", "a A c"},
		{"a b", "a b U", "a b U A", "a b A"},
		{"a b c", "a c", "a A", "a b A"},
		{"a b c", "a U c", "a A c", "a A c"},
		{"a b c", "a c", "a b A", "a b A"},
		{"a b c", "U b c", "a b A", "a b A"},
		{"a", "a U V", "a U A", ""},
		{"a", "a U V", "a U A V", ""},
		{"a b c d", "U a b c d", "a b c d U", ""},
	} {
		lines := func(s string) []byte { return []byte(strings.ReplaceAll(s, " ", "\n") + "\n") }
		got, ok := separate(lines(c.committed), lines(c.users), lines(c.agents))
		if ok != (c.want != "") || ok && !bytes.Equal(got, lines(c.want)) {
			t.Errorf("%+v: got %q, %v", c, got, ok)
		}
	}
	if got, _ := separate([]byte("a"), []byte("a\nU\n"), []byte("a\nU\nA\n")); string(got) != "a\nA\n" {
		t.Errorf("after a last line without an end: got %q", got)
	}
}

func checkSeparate(t *testing.T, committed, users, agents []byte) {
	if got, ok := separate(committed, users, users); !ok || !bytes.Equal(got, committed) {
		t.Errorf("with no edit of the agent's, %q and %q gave %q", committed, users, got)
	}
	if got, ok := separate(users, users, agents); !ok || !bytes.Equal(got, agents) {
		t.Errorf("with no edit of the user's, %q and %q gave %q", users, agents, got)
	}
	got, _ := separate(committed, users, agents)
	all := string(committed) + "\n" + string(agents) + "\n"
	for line := range strings.Lines(string(got)) {
		if !strings.Contains(all, line) {
			t.Errorf("%q, %q and %q gave the line %q", committed, users, agents, line)
		}
	}
}

func TestNoLineOfTheUsersSurvives(t *testing.T) {
	r, separated := rand.New(rand.NewPCG(3, 4)), 0
	edit := func(text []byte, who string) (edited []byte) {
		for i, line := range splitLines(text) {
			switch r.IntN(12) {
			case 0:
			case 1:
				edited = fmt.Appendf(edited, "%s%d\n", who, i)
			case 2:
				edited = fmt.Appendf(edited, "%s%s%d\n}\n", line, who, i)
			default:
				edited = append(edited, line...)
			}
		}
		return edited
	}
	for range 3000 {
		committed := edit([]byte("a\nb\n}\nc\nd\n\ne\n}\nf\ng\n"), "old")
		users := edit(committed, "user")
		agents := edit(users, "agent")
		checkSeparate(t, committed, users, agents)
		got, ok := separate(committed, users, agents)
		if !ok {
			continue
		}
		if separated++; bytes.Contains(got, []byte("user")) || bytes.Count(got, []byte("agent")) != bytes.Count(agents, []byte("agent")) {
			t.Fatalf("%q, %q and %q gave %q", committed, users, agents, got)
		}
	}
	if separated < 2000 {
		t.Errorf("only %d were separated", separated)
	}
}

func FuzzSeparate(f *testing.F) {
	f.Add([]byte("a\nb"), []byte("a\nb\nu\n"), []byte("x\nb\nu\n"))
	f.Fuzz(checkSeparate)
}

func checkDeltas(t *testing.T, out string) {
	deltas, _ := parseDeltas(strings.Split(out, "\x00"))
	for _, d := range deltas {
		for name, change := range d {
			if e := change.new; name == "" || e != (entry{}) && (!gitrepo.IsHash(e.id) || len(e.mode) != 6) {
				t.Errorf("%q gave %q: %v", out, name, e)
			}
		}
	}
}

func TestGitsRawFormatGivesOnlySoundEntries(t *testing.T) {
	hash := strings.Repeat("a", 40)
	record := fmt.Sprintf(":000000 100644 %[1]s %[1]s A", hash)
	if got, err := parseDeltas([]string{hash, record, hash}); err != nil || len(got) != 1 || got[0][hash].new != (entry{plainMode, hash}) {
		t.Errorf("a file that is named like a hash: got %v, %v", got, err)
	}
	r, parts := rand.New(rand.NewPCG(5, 6)), []string{hash, record, strings.Replace(record, "100644", "1", 1), record[:60] + " A", "", "name"}
	for range 2000 {
		records := []string{hash}
		for range r.IntN(6) {
			records = append(records, parts[r.IntN(len(parts))])
		}
		checkDeltas(t, strings.Join(records, "\x00"))
	}
}

func FuzzDeltas(f *testing.F) {
	f.Add(fmt.Sprintf("%[1]s\x00:000000 100644 %[1]s %[1]s A\x00a", strings.Repeat("a", 40)))
	f.Fuzz(checkDeltas)
}
