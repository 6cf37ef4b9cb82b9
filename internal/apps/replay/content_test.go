package replay

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestFileDiffersOnlyInWhatIsStable(t *testing.T) {
	recorded := time.Date(2026, 3, 9, 14, 5, 0, 0, time.UTC)
	var (
		exact    = contentRules{}
		realTime = contentRules{from: recorded, to: recorded}
		log      = contentRules{log: true}
		random   = contentRules{contentVariation: findContentVariation([]byte("id 1\n7\n"), []byte("id 2\n7\n"), []byte("id 3\n7\n"))}
		clock    = contentRules{contentVariation: findContentVariation([]byte("1:00 7"), []byte("1:01 7"), []byte("1:02 7"))}
	)
	for name, c := range map[string]struct {
		rules         contentRules
		was, is, want string
	}{
		"a total":                       {exact, "a\n7\n", "a\n9\n", `line 2 is "9", and was "7"`},
		"a time, in virtual time":       {exact, "14:05", "14:06", "line 1"},
		"an added line":                 {exact, "7", "7\n8", "line ends"},
		"line ends":                     {exact, "7\n", "7\r\n", "line 1"},
		"a byte":                        {realTime, "\x001", "\x002", "content differs"},
		"the day of the recording":      {realTime, "2026-03-09 total 7", "2027-01-10 total 7", ""},
		"what date prints":              {realTime, "Mon Mar  9 14:05:01 UTC 2026", "Fri Dec 18 09:00:59 UTC 2027", ""},
		"a total beside that day":       {realTime, "2026-03-09 total 7", "2027-01-10 total 9", "line 1"},
		"another day":                   {realTime, "due 2026-07-01", "due 2026-07-02", "line 1"},
		"a line that varies":            {random, "id 1\n7\n", "id 99\n7\n", ""},
		"a total below it":              {random, "id 1\n7\n", "id 99\n9\n", "line 2"},
		"a clock":                       {clock, "1:00 7", "11:30 7", ""},
		"a total beside a clock":        {clock, "1:00 7", "11:30 9", "line 1"},
		"another log line":              {log, "a.c:3 up\n10:00:01 sold 7\n", "a.c:4 up\ndebug\n10:00:02 sold 7\nbye\n", ""},
		"a total in a log":              {log, "up\nsold 7\n", "up\nsold 9\n", `lacks the recorded line 2, "sold 7"`},
		"log lines in another sequence": {log, "pay\nship\n", "ship\npay\n", "line 2"},
	} {
		if got := c.rules.difference([]byte(c.was), []byte(c.is)); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestLogsAreKnownByName(t *testing.T) {
	for name, want := range map[string]bool{
		"game.log": true, "a/Game.LOG.2": true, "log.txt": true, "debug_log.txt": true, "logs/today": true,
		"catalog": false, "catalog.txt": false, "blog/post": false, "login.txt": false, "log.db": false,
	} {
		if isLog(name) != want {
			t.Errorf("that %s is a log should be %v", name, want)
		}
	}
}

func TestAChangedLineIsCaughtUnlessItVaries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.StringMatching(`[a-z ]{1,8}`), 2, 8).Draw(t, "lines")
		order := rapid.Permutation([]int{0, len(lines) - 1}).Draw(t, "order")
		varying, changed := order[0], order[1]
		with := func(edits map[int]string) []byte {
			edited := slices.Clone(lines)
			for i, text := range edits {
				edited[i] += text
			}
			return []byte(strings.Join(edited, "\n"))
		}
		recorded := with(nil)
		rules := contentRules{log: rapid.Bool().Draw(t, "log")}
		rules.contentVariation = findContentVariation(recorded, with(map[int]string{varying: "!"}), with(map[int]string{varying: "?"}))
		if got := rules.difference(recorded, with(map[int]string{varying: "#"})); got != "" {
			t.Fatalf("the line that varies: %s", got)
		}
		if rules.difference(recorded, with(map[int]string{varying: "#", changed: "#"})) == "" {
			t.Fatal("the changed line passes")
		}
	})
}

// Once the variation between two runs of one build is known, what each wrote must pass as the
// other's.
func FuzzContentVariation(f *testing.F) {
	f.Add([]byte("10:00 a\nb\n"), []byte("10:01 a\nc\n"), true)
	f.Fuzz(func(t *testing.T, one, other []byte, log bool) {
		rules := contentRules{log: log, contentVariation: findContentVariation(one, one, other)}
		if got := rules.difference(one, other); got != "" && !rules.Whole {
			t.Errorf("with %+v: %s", rules, got)
		}
	})
}
