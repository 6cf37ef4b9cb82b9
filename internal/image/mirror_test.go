package image

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/fstest"

	"github.com/agentbox/agentbox/internal/image/apt"
	"github.com/agentbox/agentbox/internal/image/apt/apttest"
)

func TestADebianHostsSourcesServeOnlyIfTheyCanGiveTheRelease(t *testing.T) {
	has, lacks := apttest.New(t), apttest.New(t)
	has.Publish(DefaultRelease, architecture(), "")
	for name, c := range map[string]struct {
		archive *apttest.Archive
		key     []byte
		serves  bool
	}{
		"both are there":       {has, has.Key, true},
		"the keys are too old": {has, lacks.Key, false},
		"the mirror lacks it":  {lacks, lacks.Key, false},
	} {
		server := httptest.NewServer(http.FileServerFS(c.archive.Files))
		defer server.Close()
		b := &builder{client: apt.NewClient(nil, t.TempDir()), host: must(apt.ReadHost(fstest.MapFS{
			"etc/os-release":              {Data: []byte("ID=debian\nVERSION_CODENAME=bullseye\n")},
			"etc/apt/sources.list":        {Data: []byte("deb " + server.URL + " bullseye main\n")},
			"etc/apt/trusted.gpg.d/a.gpg": {Data: c.key},
		}, nil, architecture()))}
		defer b.client.Close()
		if system, err := b.hostSystem(t.Context(), DefaultRelease); err != nil || (system != nil) != c.serves {
			t.Errorf("%s: got %+v, %v", name, system, err)
		}
	}
}

func TestVersionsTellTheRelease(t *testing.T) {
	for i, c := range []struct {
		versions map[string]string
		want     string
	}{
		{map[string]string{"base-files": "12.4+deb12u15"}, "bookworm"},
		{map[string]string{"base-files": "13.8", "old": "1+deb12u1"}, "trixie"},
		{map[string]string{"base-files": "12ubuntu4", "old": "1+deb12u1"}, ""},
		{map[string]string{"xvfb": "2:21.1.7-3+deb12u13", "old": "1~deb11u1"}, "bookworm"},
		{nil, ""},
	} {
		if got := ReleaseOf(c.versions); got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}
