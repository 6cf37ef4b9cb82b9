package dockerfile

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
)

// A rig builds with one base image, and records the commands that it is asked
// to run. Real ones run in the tests of package workload.
type rig struct {
	t      *testing.T
	store  *image.Store
	folder fstest.MapFS
	args   map[string]string
	steps  []Step
	notes  []string
}

func newRig(t *testing.T) *rig {
	store := image.NewStore(t.TempDir(), nil)
	t.Cleanup(store.Close)
	return &rig{t: t, store: store, folder: fstest.MapFS{
		"tool":          {Data: []byte("\x00\xff\r\n"), Mode: 0o755},
		"a.txt":         {Data: []byte("a"), Mode: 0o600},
		"b.txt":         {Data: []byte("b"), Mode: 0o644},
		"rootfs/bin/hi": {Data: []byte("hi"), Mode: 0o755},
		"rootfs/link":   {Data: []byte("bin/hi"), Mode: fs.ModeSymlink | 0o777},
		"escape":        {Data: []byte("../../etc/passwd"), Mode: fs.ModeSymlink},
		"private.txt":   {Data: []byte("p")},
		".dockerignore": {Data: []byte("private.*\n")},
	}}
}

func (r *rig) from(ctx context.Context, ref string) (image.Image, error) {
	if ref != "base:1" {
		return image.Image{}, fault.Inputf("no image %s", ref)
	}
	l, err := r.store.Layer(ctx, ref, func(w io.Writer) error {
		const passwd = "www:x:33:34::/:\n"
		out := tar.NewWriter(w)
		for _, h := range []*tar.Header{
			{Name: "usr/bin/", Typeflag: tar.TypeDir, Mode: 0o755}, {Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777},
			{Name: "bin", Typeflag: tar.TypeSymlink, Linkname: "usr/bin"}, {Name: "etc/passwd", Mode: 0o644, Size: int64(len(passwd))},
		} {
			_ = out.WriteHeader(h)
		}
		_, _ = io.WriteString(out, passwd)
		return out.Close()
	})
	return image.Image{Layers: []image.Layer{l}, Config: image.Config{Env: []string{"LANG=C"}, Cmd: []string{"bash"}}}, err
}

func (r *rig) try(text string) (Result, error) {
	file, err := Parse("k.dockerfile", 0, []byte(text))
	if err != nil {
		return Result{}, err
	}
	run := func(_ context.Context, _ []image.Layer, step Step, w io.Writer) error {
		r.steps = append(r.steps, step)
		return tar.NewWriter(w).Close()
	}
	return Builder{Store: r.store, From: r.from, Run: run, Notify: func(text string) { r.notes = append(r.notes, text) }}.Build(r.t.Context(), file, Inputs{Folder: r.folder, Args: r.args})
}

func (r *rig) build(text string) Result {
	r.t.Helper()
	result, err := r.try(text)
	if err != nil {
		r.t.Fatal(err)
	}
	return result
}

// list describes each entry of layers as "mode owner content".
func list(t *testing.T, layers []image.Layer) map[string]string {
	var merged bytes.Buffer
	if err := layer.Merge(&merged, image.Paths(layers), nil); err != nil {
		t.Fatal(err)
	}
	entries := map[string]string{}
	for archive := tar.NewReader(&merged); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		content, _ := io.ReadAll(archive)
		entries[h.Name] = strings.TrimSuffix(fmt.Sprintf("%o %d:%d %s%s", h.Mode, h.Uid, h.Gid, h.Linkname, content), " ")
	}
}

func TestCopy(t *testing.T) {
	const tool = "755 0:0 \x00\xff\r\n"
	for steps, want := range map[string]map[string]string{
		"COPY tool /renamed":                                      {"renamed": tool},
		"COPY tool /tmp":                                          {"tmp": "1777 0:0", "tmp/tool": tool},
		"COPY tool /bin/":                                         {"usr": "755 0:0", "usr/bin": "755 0:0", "usr/bin/tool": tool},
		"COPY rootfs /":                                           {"link": "777 0:0 bin/hi", "usr": "755 0:0", "usr/bin": "755 0:0", "usr/bin/hi": "755 0:0 hi"},
		"COPY rootfs/link /l":                                     {"l": "755 0:0 hi"},
		"COPY *.txt /d/":                                          {"d": "755 0:0", "d/a.txt": "600 0:0 a", "d/b.txt": "644 0:0 b"},
		`COPY ["a.txt", "with space"]`:                            {"with space": "600 0:0 a"},
		"WORKDIR /w\nWORKDIR x\nCOPY b.txt .":                     {"w": "755 0:0", "w/x": "755 0:0", "w/x/b.txt": "644 0:0 b"},
		"COPY --chmod=0440 --chown=www:7 a.txt /d/":               {"d": "755 33:7", "d/a.txt": "440 33:7 a"},
		"COPY --chown=agent a.txt /home/agent/":                   {"home": "755 0:0", "home/agent": "755 1000:1000", "home/agent/a.txt": "600 1000:1000 a"},
		"COPY --chmod=u+x,go=rX --chown=www a.txt /":              {"a.txt": "744 33:34 a"},
		"COPY --exclude=a* --exclude=**/hi *.txt rootfs /d/":      {"d": "755 0:0", "d/b.txt": "644 0:0 b", "d/bin": "555 0:0", "d/link": "777 0:0 bin/hi"},
		"COPY --parents **/hi b.txt /d/":                          {"d": "755 0:0", "d/b.txt": "644 0:0 b", "d/rootfs": "555 0:0", "d/rootfs/bin": "555 0:0", "d/rootfs/bin/hi": "755 0:0 hi"},
		"COPY --parents rootfs/./bin/h* /d/":                      {"d": "755 0:0", "d/bin": "555 0:0", "d/bin/hi": "755 0:0 hi"},
		"COPY nothing* /d/":                                       {},
		"WORKDIR /d/bin\nCOPY --chown=7 --exclude=link rootfs /d": {"d": "755 0:0", "d/bin": "555 7:7", "d/bin/hi": "755 7:7 hi"},
		"ADD b.txt /c":                                            {"c": "644 0:0 b"},
		"ARG X=1\nCOPY <<END /h\n\"$X\"\nEND":                     {"h": "644 0:0 \"1\"\n"},
	} {
		t.Run(steps, func(t *testing.T) {
			got := list(t, newRig(t).build("FROM base:1\n"+steps).Delta().Layers)
			if d := cmp.Diff(want, got); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestStagesAreBuiltOnlyWhenNeeded(t *testing.T) {
	r := newRig(t)
	r.args = map[string]string{"TAG": "1"}
	result := r.build(`ARG TAG=0
FROM absent AS unused
FROM --platform=$BUILDPLATFORM base:${TAG} AS Tools
COPY tool /bin/
FROM scratch
COPY --from=tools /bin/tool /one
COPY --from=1 --chmod=700 /bin/t* /two/
COPY --from=base:1 /etc /three
`)
	want := map[string]string{
		"one": "755 0:0 \x00\xff\r\n", "two": "755 0:0", "two/tool": "700 0:0 \x00\xff\r\n",
		"three": "755 0:0", "three/passwd": "644 0:0 www:x:33:34::/:\n",
	}
	if d := cmp.Diff(want, list(t, result.Layers)); d != "" {
		t.Error(d)
	}
}

func TestConfigurationAndCommands(t *testing.T) {
	r := newRig(t)
	r.args = map[string]string{"V": "2", "UNDECLARED": "x"}
	result := r.build(`ARG GLOBAL=g HIDDEN=h
FROM base:1
ARG V=1 GLOBAL
ENV A="one $V" PATH=/opt:$PATH B=$A$HIDDEN
ENV OLD style here
LABEL "a b"=$V
USER agent
WORKDIR /w
RUN echo $V
RUN <<-END
	two
	lines
END
SHELL ["bash", "-c"]
ENTRYPOINT tool $A
`)
	env := []string{"LANG=C", "A=one 2", "PATH=/opt:" + StockPath, "B=", "OLD=style here"}
	if d := cmp.Diff(image.Config{Env: env, Entrypoint: []string{"bash", "-c", "tool $A"}, User: "agent", WorkingDir: "/w", Shell: []string{"bash", "-c"}, Labels: map[string]string{"a b": "2"}}, result.Config); d != "" {
		t.Error(d)
	}
	seen := []string{env[2], "V=2", "GLOBAL=g", env[0], env[1], env[3], env[4]}
	want := []Step{
		{Title: "echo $V", Args: []string{"/bin/sh", "-c", "echo $V"}, Env: seen, Dir: "/w", User: "agent"},
		{Title: "two\nlines\n", Args: []string{"/bin/sh", "-c", "two\nlines\n"}, Env: seen, Dir: "/w", User: "agent"},
	}
	if d := cmp.Diff(want, r.steps); d != "" {
		t.Error(d)
	}
	if d := cmp.Diff(env[1:], result.Delta().Config.Env); d != "" {
		t.Error(d)
	}
}

func TestLayersAreCachedByContent(t *testing.T) {
	r := newRig(t)
	runs := func() int {
		r.steps = nil
		r.build("FROM base:1\nRUN first\nCOPY a.txt /\nRUN second\nARG V\nRUN third")
		return len(r.steps)
	}
	for _, c := range []struct {
		change func()
		want   int
	}{
		{func() {}, 3},
		{func() { r.folder["b.txt"].Data = []byte("not copied") }, 0},
		{func() { r.folder["a.txt"].Data = []byte("A") }, 2},
		{func() { r.folder["a.txt"].Mode = 0o700 }, 2},
		{func() { r.args = map[string]string{"V": "1"} }, 1},
	} {
		if c.change(); runs() != c.want {
			t.Errorf("ran %d commands, want %d", len(r.steps), c.want)
		}
	}
}

func TestStageForAnotherPlatformIsBuiltForThisOne(t *testing.T) {
	r := newRig(t)
	r.build("FROM --platform=$BUILDPLATFORM base:1 AS own\nFROM --platform=linux/s390x own\nRUN make")
	if len(r.steps) != 1 || len(r.notes) != 1 || !strings.Contains(r.notes[0], `line 2: FROM: --platform is "linux/s390x", but it is built for this machine`) {
		t.Errorf("it ran %v and said %q", r.steps, r.notes)
	}
}

func TestRefusalsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"FROM scratch\n\nADDD a /":                                     `line 3: there is no instruction "ADDD"`,
		"FROM scratch\nhealthcheck CMD":                                "line 2: HEALTHCHECK: takes NONE",
		"FROM scratch\nHEALTHCHECK --interval=5 CMD x":                 "--interval takes a time",
		"FROM scratch\nEXPOSE 80/http":                                 "is not a port",
		"FROM scratch\nEXPOSE 1-65535 1-9/udp":                         "more than 65536 ports",
		"FROM scratch\nSTOPSIGNAL SIGNONE":                             "is not a signal",
		"FROM scratch\nONBUILD FROM x":                                 "ONBUILD takes one instruction",
		"FROM scratch\nRUN --device=gpu x":                             "line 2: RUN: the flag --device is not supported",
		"FROM scratch\nRUN --security=insecure x":                      "every command runs in a sandbox",
		"FROM scratch\nRUN --network=bridge x":                         "default, none or host",
		"FROM scratch\nRUN --mount=type=ssh,required x":                `the ssh "default" is required`,
		"FROM scratch\nRUN --mount=type=secret,id=npm,required=true x": `the secret "npm" is required`,
		"FROM scratch\nRUN --mount=type=cache x":                       "needs a target",
		"FROM scratch\nRUN --mount=tagret=/x x":                        `no option "tagret"`,
		"FROM scratch\nRUN --mount=source=private.txt,target=/x x":     "there is no private.txt",
		"FROM scratch\nCOPY --from a b /":                              "--from needs a value",
		"FROM scratch\nCOPY --parents nothing /":                       "there is no nothing",
		"FROM scratch\nADD nothing /":                                  "nothing to copy",
		"FROM scratch\nADD --checksum=sha256:00 a.txt /":               "which is a URL",
		"FROM scratch\nADD --checksum=md5:00 https://a.test/x /":       "--checksum is sha256:",
		"FROM scratch\nADD git@a.test:x.git /":                         "no SSH key",
		"FROM scratch\nADD file:///etc/passwd /":                       "a URL starts with",
		"RUN x":                                                        "line 1: RUN: comes before the first FROM",
		"ARG A":                                                        "has no FROM",
		"FROM a b":                                                     "line 1: FROM: takes IMAGE",
		"FROM absent":                                                  "line 1: FROM: no image absent",
		"FROM scratch\nENV A":                                          "line 2:",
		"FROM scratch\nCOPY nothing /":                                 "line 2: COPY: there is no nothing",
		"FROM scratch\nCOPY private.txt /":                             "there is no private.txt",
		"FROM scratch\nCOPY escape /":                                  "there is no escape",
		"FROM scratch\nCOPY ../../etc/passwd /":                        "there is no ../../etc/passwd",
		"FROM scratch\nCOPY --chmod=u+q tool /":                        "--chmod takes a mode",
		"FROM scratch\nCOPY --chown=bob tool /":                        `has no "bob"`,
		"FROM scratch\nCOPY tool /.wh.etc":                             ".wh.",
		"FROM base:1\nCOPY tool /etc/passwd/":                          "/etc/passwd is not a folder",
		"FROM scratch\nENV A=a\n" + strings.Repeat("ENV A=$A$A\n", 40): "longer than",
	} {
		_, err := newRig(t).try(text)
		if fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "k.dockerfile ") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func checkResolve(t *testing.T, a, b, name string) {
	links := tree{}
	links.put("/a", &tar.Header{Typeflag: tar.TypeSymlink, Linkname: a})
	links.put("/d/b", &tar.Header{Typeflag: tar.TypeSymlink, Linkname: b})
	got, err := links.resolve(name)
	if err == nil && (got != path.Join("/", got) || strings.HasPrefix(got+"/", "/a/") || strings.HasPrefix(got+"/", "/d/b/")) {
		t.Errorf("with a=%q and b=%q, %q came to %q", a, b, name, got)
	}
}

func TestResolvedPathsStayInsideAndHoldNoLinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func() (s string) {
		for range 1 + random.IntN(4) {
			s += []string{"/", "../", "a/", "b/", "d/", "./"}[random.IntN(6)]
		}
		return s
	}
	for range 2000 {
		checkResolve(t, name(), name(), name())
	}
}

func FuzzResolve(f *testing.F) {
	f.Add("../d", "/a", "a/b/..")
	f.Fuzz(checkResolve)
}

func TestASpaceAfterTheEndOfAHereDocumentIsNamed(t *testing.T) {
	_, err := Parse("k.dockerfile", 0, []byte("FROM scratch\nRUN <<EOF\ntrue\nEOF \n"))
	if hints := fault.Hints(err); len(hints) != 1 || !strings.Contains(hints[0], "no space") || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("got %v with the hints %q", err, hints)
	}
}
