package clone

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/sandbox/gitbox"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
)

// lyingGit returns a pool in whose sandboxes git lists the files and counts the commits as given.
func lyingGit(t *testing.T, listing, history string) *agentbox.Pool {
	if _, err := testenv.Pool(t, agentbox.Config{}).Prepare(t.Context(), agentbox.Image{}); err != nil { // which a mock could not build
		t.Fatal(err)
	}
	return testenv.Pool(t, agentbox.Config{Provider: &testenv.Mock{Handlers: wire.Handlers{
		wire.OpStart: func(_ context.Context, c *wire.Call) error {
			var command wire.Command
			_ = c.Receive(&command)
			_ = c.Send(wire.Process{})
			var out string
			switch script := strings.Join(command.Args, " "); {
			case strings.Contains(script, "ls-files -z --stage"):
				out = listing
			case strings.Contains(script, countScript):
				out = history
			}
			for ; out != ""; out = out[min(len(out), 1<<20):] {
				if err := c.WriteFrame(wire.Stdout, []byte(out[:min(len(out), 1<<20)])); err != nil {
					return err
				}
			}
			return c.Send(wire.Exit{})
		},
	}}})
}

func TestNamesThatClimbOutAreNeitherShownNorApplied(t *testing.T) {
	outside := t.TempDir()
	files{"secret": "private"}.write(t, outside)
	c := worked(t, files{"a": "old"}, files{"a": "old", "new": "work", "out": "->" + outside, ".git/hooks/pre-commit": "run"})
	climb, _ := filepath.Rel(c.path("tree"), outside)
	listing := "\t" + strings.Join([]string{"new", outside + "/secret", climb + "/secret", "../clone.json", "out/secret", ".git/hooks/pre-commit"}, "\x00\t")
	r, err := c.Review(t.Context(), lyingGit(t, listing, "0 0 0"))
	if err != nil {
		t.Fatal(err)
	}
	var patch bytes.Buffer
	if err := c.Diff(&patch, r); err != nil || len(r.Changes) != 1 || !strings.Contains(patch.String(), "+work") {
		t.Errorf("got %v, and\n%s", err, &patch)
	}
	if err := c.Apply(t.Context(), r); err != nil || !maps.Equal(readFiles(c.Top()), files{"a": "old", "new": "work"}) {
		t.Errorf("got %v and %q", err, readFiles(c.Top()))
	}
	if got := readFiles(outside); !maps.Equal(got, files{"secret": "private"}) {
		t.Errorf("the outside is now %q", got)
	}
}

func TestGitsAnswersAreBounded(t *testing.T) {
	defer func(files, listing int) { maxFiles, maxListing = files, listing }(maxFiles, maxListing)
	maxFiles, maxListing = 1000, 1<<20
	c := worked(t, files{"a": "old"}, files{"a": "old", "one/.git": "", "two/.git": ""})
	long := "\t" + strings.Repeat("n", maxListing/3) + "\x00"
	for want, answers := range map[string][2]string{
		fmt.Sprint("more than ", maxFiles, " files"): {strings.Repeat("\ta\x00", maxFiles+1), "0 0 0"},
		"MiB of names":   {"\tone/\x00\ttwo/\x00" + long, "0 0 0"}, // once for each repository
		"over the limit": {"", strings.Repeat("0 ", gitbox.MaxAnswer)},
	} {
		if _, err := c.Review(t.Context(), lyingGit(t, answers[0], answers[1])); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
