//go:build linux

package dockerd

import (
	"fmt"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"golang.org/x/sys/unix"
)

func TestOverlayOptions(t *testing.T) {
	mark := func(name string, written bool) (string, error) { return fmt.Sprintf("%s-%v", name, written), nil }
	for options, want := range map[string]string{
		"index=off,lowerdir=a:/b,upperdir=c,workdir=d,userxattr": "index=off,lowerdir=a-false:/b-false,upperdir=c-true,workdir=d-true,userxattr",

		"lowerdir+=a": "", "datadir+=a": "", "lowerdir=a::b": "", "upperdir": "", `lowerdir=a\,upperdir=b`: "", `index="a,upperdir=b"`: "",
	} {
		if got, err := rewriteOverlay(options, mark); got != want || (err != nil) != (want == "") {
			t.Errorf("%s became %q, %v; want %q", options, got, err, want)
		}
	}
}

// namesOnlyPinnedFolders reports whether the options are refused, or have no folder left that the caller chose.
func namesOnlyPinnedFolders(options string) bool {
	rewritten, _ := rewriteOverlay(options, func(_ string, written bool) (string, error) { return fmt.Sprint(written), nil })
	for option := range strings.SplitSeq(rewritten, ",") {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "upperdir", "workdir":
			if value != "true" {
				return false
			}
		case "lowerdir":
			if slices.ContainsFunc(strings.Split(value, ":"), func(name string) bool { return name != "false" }) {
				return false
			}
		case "", "userxattr", "volatile", "index", "xino", "metacopy", "redirect_dir":
		default:
			return false
		}
	}
	return !strings.ContainsAny(rewritten, `\"`)
}

func TestOverlayNamesOnlyPinnedFolders(t *testing.T) {
	words := []string{"lowerdir=", "upperdir=", "workdir=", "lowerdir+=", "index=", "userxattr", "/a", "b", ",", ",", ":", `\`}
	property := func(picks [7]uint8) bool {
		var options strings.Builder
		for _, pick := range picks {
			options.WriteString(words[int(pick)%len(words)])
		}
		return namesOnlyPinnedFolders(options.String())
	}
	if err := quick.Check(property, &quick.Config{MaxCount: 20000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func FuzzOverlayOptions(f *testing.F) {
	f.Add("lowerdir=a:b,upperdir=c,workdir=d,userxattr")
	f.Fuzz(func(t *testing.T, options string) {
		if !namesOnlyPinnedFolders(options) {
			t.Errorf("%q keeps a folder of the caller's", options)
		}
	})
}

func TestOnlyAContainerThatWouldRestartNeedsTheDaemon(t *testing.T) {
	const stopped, running = `{"HasBeenStartedBefore": true, "HasBeenManuallyStopped": true}`, `{"HasBeenStartedBefore": true, "State": {"Running": true}}`
	for _, c := range []struct {
		policy, record string
		want           bool
	}{
		{"no", running, false},
		{"always", stopped, true},
		{"always", "{}", false},
		{"always", "{", false},
		{"always", "a pipe", false},
		{"unless-stopped", running, true},
		{"unless-stopped", stopped, false},
		{"on-failure", running, true},
		{"on-failure", stopped, false},
	} {
		top := t.TempDir()
		dir := filepath.Join(top, "containers", "id")
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		must(os.MkdirAll(dir, 0o755))
		must(os.WriteFile(dir+"/hostconfig.json", []byte(`{"RestartPolicy": {"Name": "`+c.policy+`"}}`), 0o644))
		if c.record == "a pipe" {
			must(unix.Mkfifo(dir+"/config.v2.json", 0o644))
		} else {
			must(os.WriteFile(dir+"/config.v2.json", []byte(c.record), 0o644))
		}
		data, err := os.Open(top)
		must(err)
		if got := hasRestartingContainer(data); got != c.want {
			t.Errorf("%s with %s: got %v", c.policy, c.record, got)
		}
		data.Close()
	}
}
