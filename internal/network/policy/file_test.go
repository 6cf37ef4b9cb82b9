package policy

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

func saved(t *testing.T, text string) File {
	f := FileIn(t.TempDir())
	if err := os.WriteFile(string(f), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestVersion1IsReadAsPeopleSaveIt(t *testing.T) {
	const want = "[example.com *.example.org:443 GET,HEAD api.example.com /repos/** 10.0.0.0/8]"
	clean := string(must(os.ReadFile("testdata/policy-v1.txt")))
	for _, text := range []string{clean, "\uFEFF" + strings.ReplaceAll(clean, "\n", " \r\n\t"), strings.ReplaceAll(clean, "allow ", "Allow\t")} {
		if got := fmt.Sprint(must(saved(t, text).Load())); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAFaultyFileIsNamedAndLeftAlone(t *testing.T) {
	for text, want := range map[string]string{"\nalow a.test": "line 2: expected allow or deny", "version 2": "line 1: version", "deny a b c d": "line 1: rule"} {
		f := saved(t, text)
		if err := f.Edit(t.Context(), nil, nil); err == nil || !strings.Contains(err.Error(), "policy.txt "+want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if got := string(must(os.ReadFile(string(f)))); got != text {
			t.Errorf("the file became %q", got)
		}
	}
}

func TestAnEditKeepsALink(t *testing.T) {
	target, f := saved(t, "allow old.test"), FileIn(t.TempDir())
	if err := os.Symlink(string(target), string(f)); err != nil {
		t.Fatal(err)
	}
	err := f.Edit(t.Context(), must(ParseAll(Allow, Global, []string{"new.test"})), nil)
	if rules := must(target.Load()); err != nil || len(rules) != 2 {
		t.Errorf("the linked file has %v: %v", rules, err)
	}
}

func TestEditsAtOnceLoseNothingAndKeepComments(t *testing.T) {
	f := saved(t, "# mine\nallow old.test\nallow h0.test # why")
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			add := must(ParseAll(Allow, Global, []string{fmt.Sprintf("H%d.test", i)}))
			if err := f.Edit(t.Context(), add, func(r Rule) bool { return r.String() == "old.test" }); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if text := string(must(os.ReadFile(string(f)))); len(must(f.Load())) != 8 || !strings.HasPrefix(text, "# mine\nallow h0.test # why\n") {
		t.Errorf("got %q", text)
	}
}
