package apt

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"
)

// debian returns a Debian 12 file system with more files, given as name and content in turn.
func debian(files ...string) fstest.MapFS {
	root := fstest.MapFS{"etc/os-release": {Data: []byte("ID=debian\nVERSION_CODENAME=\"bookworm\"\n")}}
	for i := 0; i < len(files); i += 2 {
		root[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return root
}

func TestOnlyTheDistributionsOwnSourcesAreUsed(t *testing.T) {
	root := debian(
		"etc/apt/sources.list", "\ufeff# comment\r\n"+
			"deb cdrom:[Debian GNU/Linux 12.0.0 _Bookworm_]/ bookworm main\r\n"+
			"  deb\t[ arch=amd64,i386 ] http://user:secret@one.example/debian/ bookworm main contrib # why\r\n"+
			"deb [arch=arm64] http://arm.example/debian bookworm main\r\n"+
			"deb-src http://one.example/debian bookworm main\r\n"+
			"deb http://one.example/debian bookworm-backports main\r\n"+
			"deb http://flat.example/ ./\r\n",
		"etc/apt/sources.list.d/debian.sources", "# heading\n\nTypes: deb deb-src\nURIs: mirror+file:///etc/apt/mirrors/debian.list\n"+
			"suites: bookworm-updates\n# between\n bookworm-security\nComponents: main\nSigned-By: /usr/share/keyrings/debian-archive-keyring.gpg\n \n"+
			"Types: deb\nEnabled: no\nURIs: http://off.example\nSuites: bookworm\nComponents: main\n",
		"etc/apt/mirrors/debian.list", "# first\nhttps://two.example/debian\tpriority:1\n",
		"etc/apt/sources.list.d/vendor.list", "deb [signed-by=/vendor.gpg] https://vendor.example bookworm main\n",
		"etc/apt/sources.list.d/old.list.save", "deb http://old.example bookworm main\n",
	)
	system, err := ReadHost(root, nil, "amd64")
	if err != nil {
		t.Fatal(err)
	}
	want := "[http://one.example/debian bookworm https://two.example/debian bookworm-updates https://two.example/debian bookworm-security]"
	if got := fmt.Sprint(system.Sources); got != want {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprint(system.Retarget("trixie").Sources); got != strings.ReplaceAll(want, "bookworm", "trixie") {
		t.Errorf("retargeted to %s", got)
	}
}

func TestRarerSpellingsMeanWhatTheyDoToApt(t *testing.T) {
	const deb822 = "Types: deb\nURIs: http://one.example\nSuites: bookworm\nComponents: main\n"
	for _, c := range []struct {
		name, text string
		used       bool
	}{
		{"a.list", `deb [signed-by="/k.gpg"] "http://one.example" "bookworm" main`, true},
		{"a.list", "deb [arch=i386 arch+=amd64] http://one.example bookworm main", true},
		{"a.list", "deb [arch-=i386] http://one.example bookworm main", true},
		{"a.list", "deb [arch-=amd64] http://one.example bookworm main", false},
		{".a.list", "deb http://one.example bookworm main", false},
		{"a.sources", deb822 + "Architectures: i386\nArchitectures-Add: amd64", true},
		{"a.sources", deb822 + "Architectures-Remove: amd64", false},
	} {
		_, err := ReadHost(debian("etc/apt/sources.list.d/"+c.name, c.text), nil, "amd64")
		if c.used && err != nil || !c.used && !errors.Is(err, ErrNoSources) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestOnlyTheHostMayNameAFolderAsASource(t *testing.T) {
	root := debian("etc/apt/sources.list", "deb file:/srv/mirror bookworm main\n")
	if _, err := ReadHost(root, nil, "amd64"); err != nil {
		t.Errorf("host: %v", err)
	}
	if _, err := ReadImage(root, "amd64"); !errors.Is(err, ErrNoSources) {
		t.Errorf("image: %v", err)
	}
}

func TestABrokenSourceIsNamed(t *testing.T) {
	for name, text := range map[string]string{"a.list": "\n\ndeb http://one.example\n", "a.sources": "\n\nTypes: deb\nSuites: bookworm\n"} {
		_, err := ReadHost(debian("etc/apt/sources.list.d/"+name, text), nil, "amd64")
		if err == nil || !strings.Contains(err.Error(), "/etc/apt/sources.list.d/"+name+" line 3") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBothFormsOfASourceAgreeHoweverSpaced(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	space := func() string { return []string{" ", "\t", "   "}[random.IntN(3)] }
	for range 200 {
		address, suite, key := fmt.Sprintf("http://h%d.example/d", random.Int()), fmt.Sprint("s", random.Int()), fmt.Sprint("/k", random.Int())
		list, err1 := parseList(strings.Join([]string{"", "deb", "[signed-by=" + key, "]", address, suite, "main", "contrib", ""}, space()))
		deb822, err2 := parseDeb822(strings.ReplaceAll("_\nTypes:_deb\nURIs:_"+address+"_\nSuites:\n_"+suite+"\nComponents:main_contrib\nSigned-By:_"+key, "_", space()))
		for _, got := range [][]Source{list, deb822} {
			if len(got) != 1 || fmt.Sprint(got[0], got[0].Components, got[0].signedBy) != fmt.Sprint(address+" "+suite+" [main contrib]", key) {
				t.Fatalf("got %#v, %v, %v", got, err1, err2)
			}
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("deb [a=b] http://h s c\n\nTypes: deb\nURIs: x\nSuites: y\n")
	f.Add("Package: a\nDepends: b (>= 1) | c:any, a\nProvides: c\n\nPackage: b\n")
	f.Add("!<arch>\ndata.tar")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseList(text)
		_, _ = parseDeb822(text)
		_, _ = Data(strings.NewReader(text))
		index := newIndex(parsePackages(text, nil))
		index.system = &System{}
		_, _ = index.Closure([]string{"a"})
		for _, s := range stanzas(text) {
			if !strings.Contains(text, string(s)) || strings.Contains(string(s), "\n\n") {
				t.Errorf("stanza %q", s)
			}
		}
	})
}

func TestASuiteThatMovesOnIsNamedByItsRelease(t *testing.T) {
	root := debian("etc/apt/sources.list", "deb http://a.example testing main\ndeb http://a.example unstable main\ndeb http://b.example stable-security main\n")
	system, err := ReadHost(root, nil, "amd64")
	if err != nil {
		t.Fatal(err)
	}
	for release, want := range map[string]string{
		"bookworm": "[http://a.example bookworm http://b.example stable-security]",
		"trixie":   "[http://a.example trixie http://b.example trixie-security]",
	} {
		if got := fmt.Sprint(system.Retarget(release).Sources); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
