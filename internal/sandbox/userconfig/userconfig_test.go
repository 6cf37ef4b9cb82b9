package userconfig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox/userconfig"
)

func load(t *testing.T, text string) (*userconfig.File, error) {
	dirs := home.Dirs{Config: t.TempDir()}
	if err := os.WriteFile(userconfig.Path(dirs), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return userconfig.Load(dirs)
}

func TestVersion1Opens(t *testing.T) {
	user, _ := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", user)
	if err := os.MkdirAll(user+"/disk/shop", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("disk", user+"/src"); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile("testdata/config-1.yaml")
	file, err := load(t, string(text))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(userconfig.Settings{Include: []string{".tool-versions"}, Hide: []string{"*.pem", "config/production.yml"}}, file.Settings); diff != "" {
		t.Error(diff)
	}
	folders, err := file.Resolved()
	want := []userconfig.Folder{{Path: user + "/disk/shop", Settings: userconfig.Settings{Include: []string{".env.test", "fixtures/"}}}}
	if diff := cmp.Diff(want, folders); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"include: [a]\nhidden: [b]":            "config.yaml line 2",
		"hide:\n- a\n- 'b['":                   "line 3: hide[1]: glob",
		"hide:\n- *.pem":                       "line 2",
		"hide:":                                "line 1",
		"folders:\n  shop:\n    hide: [a]":     "absolute path",
		"folders:\n  /a:\n    include: ['!b']": "line 3",
		"version: 2":                           "newer",
		"hide: [" + strings.Repeat("a, ", userconfig.MaxGlobs) + "a]": "over the limit",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestALimitOfCheckpointsThatIsNotSetKeepsItsDefault(t *testing.T) {
	for text, want := range map[string]userconfig.Checkpoints{
		"hide: [a]":                  {Days: 14, Size: 10 << 30},
		"checkpoints: {days: 30}":    {Days: 30, Size: 10 << 30},
		"checkpoints: {size: 20GiB}": {Days: 14, Size: 20 << 30},
	} {
		if file, err := load(t, text); err != nil || file.Checkpoints != want {
			t.Errorf("%q: got %+v, %v, want %+v", text, file, err, want)
		}
	}
}
