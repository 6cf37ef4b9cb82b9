package mirrors

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"
)

func TestEachToolsSettingsAreRead(t *testing.T) {
	home := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": "", "CARGO_HOME": "", "UV_INDEX": "corp=https://me:secret@yes1.test/simple"} {
		t.Setenv(name, value)
	}
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		".config/pip/pip.conf": "[global]\r\nindex-url=https://yes2.test/simple\r\n# index-url = https://no.test\r\nextra-index-url =\r\n  https://yes3.test\r\n  https://yes4.test\r\nproxy = http://no.test\r\n",
		".config/uv/uv.toml":   "[[index]]\nurl = \"https://yes5.test/simple\" # not https://no.test\n",
		".cargo/config.toml":   "[source.corp]\nregistry = \"sparse+https://yes6.test/\"\n[http]\nproxy = 'https://no.test'\n",
		".gemrc":               ":sources:\n- https://yes7.test/\n:http_proxy: http://no.test\n",
		".bundle/config":       "BUNDLE_MIRROR__HTTPS://NO__TEST/: \"https://yes8.test\"\n",
		".yarnrc":              "registry \"https://yes9.test\"\n",
		".yarnrc.yml":          "npmRegistryServer: https://yes10.test\nhttpProxy: http://no.test\n",
		".m2/settings.xml":     `<settings xmlns="http://no.test"><mirrors><mirror><url> https://yes11.test/m2 </url></mirror><!-- <url>https://no.test</url> --></mirrors></settings>`,
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(home, files); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(Configured())
	for i := 1; i <= 11; i++ {
		if !strings.Contains(got, fmt.Sprintf("https://yes%d.test", i)) {
			t.Errorf("mirror %d is not in %s", i, got)
		}
	}
	if strings.Contains(got, "no.test") || strings.Contains(got, "secret") {
		t.Errorf("got %s", got)
	}
}

func TestOnlyTheNamedKeysCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text string
		var want, got []string
		for i, key := range rapid.SliceOf(rapid.SampledFrom([]string{"url", "  url", "urls", "proxy-url", "# url"})).Draw(t, "keys") {
			host := fmt.Sprintf("h%d.test", i)
			text += key + rapid.SampledFrom([]string{"=", " = ", ": ", " "}).Draw(t, "separator") + "https://" + host + "/path\n"
			if strings.TrimSpace(key) == "url" {
				want = append(want, host)
			}
		}
		for _, u := range addresses(values(text, "url")) {
			got = append(got, u.Host)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzValues(f *testing.F) {
	f.Add("url = https://me:secret@a.test/x\n - 'http://b.test'")
	f.Fuzz(func(t *testing.T, text string) {
		for _, u := range addresses(values(text, "url")) {
			if u.User != nil || u.Host == "" || u.Path != "" {
				t.Fatalf("got %s", u)
			}
		}
	})
}
