package source

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"log"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/testenv"
)

const (
	v3     = "schemaVersion: \"3\"\nkind: mixin\n"
	binary = "\x00\xff\r\n$Format:%H$"
)

func newLoader(t *testing.T) Loader {
	store := image.NewStore(t.TempDir(), nil)
	t.Cleanup(store.Close)
	return Loader{Store: store, Dir: t.TempDir()}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// write puts executable files into dir, from pairs of a name and a content.
func write(t *testing.T, dir string, files ...string) string {
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if err := os.WriteFile(path, []byte(files[i+1]), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func load(t *testing.T, l Loader, ref string) (*Source, *kit.Kit) {
	t.Helper()
	s, err := l.Load(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s, must(s.Expand(kit.Inputs{}))
}

func refuses(t *testing.T, l Loader, ref, want string) {
	t.Helper()
	s, err := l.Load(t.Context(), ref)
	if err == nil {
		defer s.Close()
		_, err = s.Expand(kit.Inputs{})
	}
	if fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s: got %v with status %d, want %q", ref, err, fault.Status(err), want)
	}
}

func hasTool(t *testing.T, s *Source, name string) {
	t.Helper()
	content, err := fs.ReadFile(s.Folder, name)
	if err != nil || string(content) != binary || must(fs.Stat(s.Folder, name)).Mode() != 0o755 {
		t.Errorf("%s did not survive: %q, %v", name, content, err)
	}
}

func TestFoldersAndBuiltInNames(t *testing.T) {
	t.Chdir(write(t, t.TempDir(), "shell/renamed.yaml", v3, "shell/other.yaml", "a: b", "secret", "hunter2"))
	l := newLoader(t)
	for _, ref := range []string{"./shell", "shell/", "shell/renamed.yaml", "file://" + must(filepath.Abs("shell"))} {
		if _, k := load(t, l, ref); k.Name != "shell" || k.Kind != kit.Mixin {
			t.Errorf("%s: got %+v", ref, k)
		}
	}
	if _, k := load(t, l, "shell"); k.Kind != kit.Workload {
		t.Error("a folder stood in for the built-in kit")
	}
	refuses(t, l, "shel", `no built-in kit named "shel"`)
	refuses(t, l, "./absent", "no kit at ./absent")
	refuses(t, l, ".", "holds no kit descriptor")
	refuses(t, l, "https://me:hunter2@forge.test/kits", "not a kit's reference")
}

func TestLinksOutOfAKitAreRefused(t *testing.T) {
	context := v3 + "capabilities: [{type: com.docker.sandbox/agent-context@1, config: {contentFile: files/home/link}}]"
	for descriptor, want := range map[string]string{context: "escapes", "schemaVersion: \"2\"\nkind: mixin\nname: k": "inside the kit"} {
		dir := write(t, t.TempDir(), "k/spec.yaml", descriptor, "k/files/home/inside", "", "secret", "hunter2")
		link := filepath.Join(dir, "k/files/home/link")
		_ = os.Symlink("inside", link)
		load(t, newLoader(t), dir+"/k")
		_ = os.Remove(link)
		_ = os.Symlink("../../../secret", link)
		refuses(t, newLoader(t), dir+"/k", want)
	}
}

func TestGitKitsArePinnedAndKept(t *testing.T) {
	testenv.Need(t, "git")
	dir := write(t, t.TempDir(), "tool/tool.yaml", v3+"provides: [tool]\ndescription: first", "tool/run", binary, "tool/.gitattributes", "run export-subst export-ignore")
	git := func(args ...string) string {
		return strings.TrimSpace(string(must(exec.Command("git", append([]string{"-C", dir, "-c", "user.name=T", "-c", "user.email=t@example.com"}, args...)...).Output())))
	}
	git("init")
	git("add", ".")
	git("commit", "-m", "first")
	git("tag", "-am", "release", "v1.2")
	first, ref, l := git("rev-parse", "HEAD"), "git+file://"+dir+"#dir=tool", newLoader(t)
	s, _ := load(t, l, ref)
	if hasTool(t, s, "run"); s.Pin != ref+"&ref="+first || s.Name != "tool" {
		t.Errorf("got %+v", s)
	}

	write(t, dir, "tool/tool.yaml", v3+"description: second")
	git("commit", "-am", "second")
	for _, old := range []string{ref, ref + "&ref=v1.2", ref + "&ref=" + first[:10], s.Pin} {
		if _, k := load(t, l, old); k.Description != "first" || strings.Contains(old, "v1.2") != (k.Provides[0].Version == "1.2") {
			t.Errorf("%s: got %+v", old, k)
		}
	}
	refuses(t, l, ref+"&ref=absent", `no branch, tag or commit "absent"`)
	refuses(t, l, ref+"s", `no folder "tools"`)
	refuses(t, l, ref+"/../..", "leaves the repository")
	refuses(t, l, ref+"&ref=--upload-pack=x", "must be a branch")
	refuses(t, l, "git+ext://x", "the scheme must be")
	refuses(t, l, "git+https://me:hunter2@localhost/x", "credential helper")

	fresh := l
	fresh.Refresh = true
	load(t, fresh, ref)
	_ = os.RemoveAll(dir)
	if _, k := load(t, l, ref); k.Description != "second" {
		t.Errorf("without its repository: got %+v", k)
	}
}

func startRegistry(t *testing.T) (*httptest.Server, string) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return server, server.Listener.Addr().String()
}

func TestOldSchemasSurviveARegistry(t *testing.T) {
	for _, schema := range []string{"1", "2"} {
		server, host := startRegistry(t)
		folder, k := load(t, newLoader(t), write(t, t.TempDir(), "spec.yaml", "schemaVersion: '"+schema+"'\nkind: mixin\nname: tool", "files/home/run", binary, "files/workspace/w", binary))
		pin := must(newLoader(t).PushArtifact(t.Context(), host+"/kits/other:1", folder.Descriptor, k))
		l := newLoader(t)
		load(t, l, "oci://"+host+"/kits/other:1")
		server.Close()
		for _, ref := range []string{host + "/kits/other:1", pin} {
			s, _ := load(t, l, ref)
			hasTool(t, s, "files/home/run")
			if hasTool(t, s, "files/workspace/w"); s.Name != "tool" || s.Pin != pin {
				t.Errorf("got %+v", s)
			}
		}
	}
}

func TestThisMachinesKitIsChosenFromAnIndex(t *testing.T) {
	_, host := startRegistry(t)
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"other", runtime.GOARCH} {
		annotated := mutate.Annotations(empty.Image, map[string]string{kit.AnnotationPrefix + "descriptor": v3 + "description: " + arch}).(v1.Image)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: annotated, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	must(0, remote.WriteIndex(must(name.ParseReference(host+"/sbx/tool")), index))
	must(0, remote.Write(must(name.ParseReference(host+"/plain")), empty.Image))
	l := newLoader(t)
	if s, k := load(t, l, host+"/sbx/tool:latest"); k.Description != runtime.GOARCH || s.Plain || s.Pin != host+"/sbx/tool@"+must(index.Digest()).String() {
		t.Errorf("got %+v of %+v", k, s)
	}
	if s, k := load(t, l, host+"/plain"); !s.Plain || k.Kind != kit.Workload {
		t.Errorf("got %+v of %+v", k, s)
	}
	refuses(t, l, host+"/absent", "404")
}

func TestArchivesCannotLeaveTheKit(t *testing.T) {
	for name, ok := range map[string]bool{"home/agent/file": true, "../file": false, "home/agent/../../etc/file": false, "home/agent/link": false} {
		var layer bytes.Buffer
		compressed := gzip.NewWriter(&layer)
		out, h := tar.NewWriter(compressed), &tar.Header{Name: name}
		if strings.HasSuffix(name, "link") {
			h.Typeflag, h.Linkname = tar.TypeSymlink, "/etc"
		}
		_, _, _ = out.WriteHeader(h), out.Close(), compressed.Close()
		if err := fromV2(io.Discard, nil, &layer); (err == nil) != ok {
			t.Errorf("%s: got %v", name, err)
		}
	}
	zipped := func(second string) string {
		var content bytes.Buffer
		out := zip.NewWriter(&content)
		_, _ = io.WriteString(must(out.Create("k/spec.yaml")), "schemaVersion: '2'\nkind: mixin\nname: k")
		_, _ = must(out.Create(second)), out.Close()
		return write(t, t.TempDir(), "k.zip", content.String()) + "/k.zip"
	}
	if _, k := load(t, newLoader(t), zipped("k/files/home/a")); len(k.HomeFiles) != 1 {
		t.Errorf("got %+v", k)
	}
	refuses(t, newLoader(t), zipped("../a"), "inside the kit")
}

func checkGitRef(t *testing.T, text string) {
	g, err := parseGit(text)
	if err != nil {
		return
	}
	if again, err := parseGit(g.String()); again != g || !fs.ValidPath(g.dir) || strings.HasPrefix(g.ref, "-") {
		t.Fatalf("%q is %+v, then %+v, %v", text, g, again, err)
	}
}

func TestGitReferencesHaveOneSpelling(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 2)), []string{"dir=", "ref=", "&", "a", "/", "..", "%26", "%2F", "%25", "-", "+", "#"}
	for range 2000 {
		text := "git+ssh://git@forge.test/kits.git#" + pieces[random.IntN(2)]
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		checkGitRef(t, text)
	}
}

func FuzzGitReference(f *testing.F) {
	f.Add("git+https://forge.test/kits.git#dir=a&ref=b")
	f.Fuzz(checkGitRef)
}
