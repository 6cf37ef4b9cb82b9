package workload

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
	"github.com/agentbox/agentbox/internal/testenv"
)

// project returns the choice of a sandbox on a folder with a Dockerfile, and more files as for kit.
func (r *user) project(text string, files ...string) (Choice, string) {
	dir := must(filepath.EvalSymlinks(r.kit("project", "", append(files, "Dockerfile", text)...)))
	return Choice{Workload: "shell", Image: must(ParseImage(dir)), Folders: [][2]string{{dir, "live"}}}, dir
}

func (r *user) differs(choice Choice, p *Bundle) string {
	s := must(Select(r.Context(), r.host, choice))
	defer s.Close()
	return s.Differs(p)
}

func TestImageKeepsItsVariablesAndUserButNotItsCommand(t *testing.T) {
	r := newUser(t)
	choice, dir := r.project("FROM agentbox/base AS dev\nARG A\nENV A=$A PATH=/own:$PATH\nUSER root\nVOLUME /data\nENTRYPOINT [\"false\"]\nFROM absent\n")
	choice.Image.Dockerfile.Target, choice.Image.Dockerfile.Args = "dev", map[string]string{"A": "1"}
	p := r.bundle(choice)
	if command := must(p.Command(nil, false)); !slices.Equal(command.Args, []string{"bash"}) || command.User != agentbox.Root {
		t.Errorf("got %+v", command)
	}
	r.prints(r.boot(p), "ls -d /data; echo $A ${PATH%%:*}", "/data\n1 /own")

	if got := r.differs(choice, p); got != "" {
		t.Error(got)
	}
	r.shows(r.differs(Choice{Workload: "shell"}, p), "made on the image "+dir)
	r.shows(r.differs(Choice{Workload: "shell", Image: &Image{Ref: "agentbox/base"}}, p), "made on the image "+dir)
	r.shows(r.differs(choice, r.bundle(Choice{})), "made without the image")
	must(0, os.WriteFile(dir+"/Dockerfile", []byte("FROM agentbox/base AS dev\n"), 0o644))
	r.shows(r.differs(choice, p), "has changed")

	must(0, os.RemoveAll(dir))
	again := must(p.Reselect(t.Context(), r.host, Choice{Kits: []string{r.kit("extra", mixin+"build: |\n  FROM scratch\n  ENV C=3\n")}}, nil))
	defer again.Close()
	r.prints(r.boot(must(again.Rebuild(t.Context(), r.pool, r.request))), "ls -d /data; echo $A $C", "/data\n1 3")
}

func TestWhatCannotRunOnAnImageIsRefused(t *testing.T) {
	r := newUser(t)
	choice, _ := r.project("FROM scratch AS one\nCOPY Dockerfile /\n")
	choice.Yes, choice.Workload = true, "claude"
	r.refuses(choice, "no /bin/sh")
	choice.Workload = r.kit("own", "schemaVersion: \"3\"\nkind: workload\nbuild: FROM scratch\n")
	r.refuses(choice, "the workload own has an image of its own")
	choice.Workload, r.request.Image.Packages = "shell", []string{"jq"}
	r.refuses(choice, "no apt")
	choice.Image.Dockerfile.Target = "two"
	r.refuses(choice, `no stage named "two"`, `"one"`)
}

func TestBuildCannotCopyWhatASandboxIsNotShown(t *testing.T) {
	testenv.Need(t, "git")
	r := newUser(t)
	choice, dir := r.project("FROM scratch\nCOPY . /app\n", ".gitignore", ".env\nkeys/\nshown\n", ".env", "hunter2", "keys/a", "hunter2",
		"a.pem", "hunter2", "args", "", "shown", "1", "sub/.git/config", "hunter2", "sub/code", "1", "ignore", "big", "big", "1")
	must(0, os.Symlink("ignore", dir+"/.dockerignore"))
	choice.Hide, choice.ArgsFiles = hide.Rules{Hide: []string{"*.pem"}, Include: []string{"shown"}}, []string{dir + "/args"}
	for _, folders := range [][][2]string{choice.Folders, nil} {
		choice.Folders = folders
		files := must(dockerfile.List(image.Image{Layers: r.bundle(choice).Layers()}))
		for name, want := range map[string]bool{".env": false, "keys": false, "a.pem": false, "args": false, "sub/.git": false, "big": false, "shown": true, "sub/code": true} {
			if files.Has("/app/"+name) != want {
				t.Errorf("with the folders %v, the image has %s: %v", folders, name, !want)
			}
		}
	}
	// As if a running sandbox had put a link in the place of a file that was listed.
	must(0, os.Symlink(".env", dir+"/link"))
	must(0, os.Symlink(r.kit("outside", "hunter2")+"/outside.yaml", dir+"/out"))
	s := must(Select(t.Context(), r.host, choice))
	defer s.Close()
	shown := must(s.openContext(t.Context(), dir))
	defer shown.Close()
	for _, name := range []string{"link", "out", "keys/a"} {
		if _, err := shown.Open(name); err == nil {
			t.Errorf("%s was opened", name)
		}
	}
}

func TestWhatASandboxMayHaveEditedIsApprovedAgain(t *testing.T) {
	r := newUser(t)
	choice, dir := r.project("FROM agentbox/base\nCOPY script /\nRUN /script\n", "script", "#!/bin/sh\n")
	r.refuses(choice, "--yes")
	r.bundle(choice)
	must(0, os.WriteFile(dir+"/other", nil, 0o644))
	must(r.tryBundle(choice))

	must(0, os.WriteFile(dir+"/script", []byte("#!/bin/sh\n# "+rand.Text()), 0o755))
	r.refuses(choice, "--yes")
	r.shows(r.told(), "with what it copies now")

	must(0, os.WriteFile(dir+"/Dockerfile", []byte("FROM agentbox/base\nCOPY . /\n"), 0o644))
	r.refuses(choice, "--yes")
	r.bundle(choice)

	outside := must(filepath.EvalSymlinks(r.kit("outside", "")))
	must(0, os.Symlink(outside, dir+"/sub"))
	choice.Image.Dockerfile.Context = dir + "/sub"
	r.refuses(choice, "--yes")
	r.shows(r.told(), "copy from        "+outside)
}

func TestStepsFindTheImageAsDockerLeavesIt(t *testing.T) {
	r := newUser(t)
	choice, _ := r.project(`FROM agentbox/base AS base
RUN sed -i /^agent:/d /etc/passwd /etc/group /etc/shadow /etc/gshadow && echo kept >/tmp/note
FROM base
RUN useradd -u 1000 dev && useradd -u 1234 app && cp /tmp/note /note
COPY twice /
RUN rm /twice
COPY twice /
COPY --chown=app twice /app/
USER app
RUN <<END
#!/bin/sh
id -u >/app/made
END
`, "twice", "2")
	p := r.bundle(choice)
	r.prints(r.boot(p), "cat /note /app/made; id -u dev; ls -A /tmp; cat /twice", "kept\n1234\n1000\nnote\n2")
	// Its USER keeps its name and its files, and gets the uid that can write to the user's folders.
	if got := testenv.Sh(t, r.boot(p).Runner().At("/", p.User), "echo $(id -un) $(id -u) $(stat -c %U /app/made)"); strings.TrimSpace(got) != "app 1000 app" {
		t.Errorf("got %q", got)
	}
}

func TestNothingOfAMountEndsInTheImage(t *testing.T) {
	r := newUser(t)
	text := `FROM scratch AS parts
COPY input /deep/file
FROM agentbox/base
WORKDIR /out
RUN --mount=type=bind,target=/new/src,rw --mount=type=cache,target=/new/src/target --mount=type=tmpfs,target=/var/log \
    --mount=from=parts,source=/deep/file,target=/etc/hostname --mount=type=cache,target=/root/.cache \
    --mount=type=secret,id=key --mount=type=ssh <<END
set -e
cat /new/src/input /etc/hostname >inputs
ls -A /var/log /root/.cache /run/secrets 2>/dev/null | grep -v '^/\|^$' >listed || true
rm /new/src/input && touch /var/log/x /new/src/x /new/src/target/x
echo cached >/root/.cache/file && ln /root/.cache/file linked
END
RUN --mount=from=parts test -f deep/file
RUN --mount=type=cache,target=/root/.cache echo $(cat /root/.cache/file) $(stat -c %a /root) >second
`
	choice, dir := r.project(text+"# "+rand.Text(), "input", rand.Text()+"\n")
	const script = "cd /out; uniq -c inputs | wc -l; cat listed linked second; ls -d /new /root/.cache /var/log/x /var/log 2>/dev/null || true"
	r.prints(r.boot(r.bundle(choice)), script, "1\ncached\ncached 700\n/var/log")
	changed := rand.Text()
	must(0, os.WriteFile(dir+"/input", []byte(changed+"\n"), 0o755))
	r.prints(r.boot(r.bundle(choice)), "cat /out/inputs /out/listed", changed+"\n"+changed+"\nfile")
}

func TestBuildReachesOnlyWhatItsRulesAllow(t *testing.T) {
	r := newUser(t)
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, "served")
	}))
	defer server.Close()
	host := "files.test" + server.URL[strings.LastIndexByte(server.URL, ':'):]
	url := "http://" + host + "/" + rand.Text() + "/name?x=1"
	r.request.Network.Hosts = []string{"files.test=127.0.0.1"}
	try := func(steps string) (*Bundle, error) {
		choice, _ := r.project("FROM agentbox/base\n" + steps)
		choice.Yes = true
		return r.tryBundle(choice)
	}
	if _, err := try("ADD " + strings.Replace(url, "files.test", "127.0.0.1", 1) + " /got/"); err == nil || requests.Load() != 0 {
		t.Errorf("this machine got %d requests, and the build ended with %v", requests.Load(), err)
	}
	r.request.Network.Allow = []string{host}
	if _, err := try("RUN --network=none curl -f " + url); err == nil || requests.Load() != 0 {
		t.Errorf("without a network there were %d requests, and the build ended with %v", requests.Load(), err)
	}
	_, err := try(fmt.Sprintf("ADD --checksum=sha256:%x %s /got/", sha256.Sum256(nil), url))
	r.shows(fmt.Sprint(err), "line 2: ADD", fmt.Sprintf("the checksum is sha256:%x", sha256.Sum256([]byte("served"))))
	p := must(try(fmt.Sprintf("ADD --checksum=sha256:%x %s /got/", sha256.Sum256([]byte("served")), url)))
	r.prints(r.boot(p), "stat -c %a /got/name; cat /got/name", "600\nserved")
}

func TestAddClonesARepository(t *testing.T) {
	git, r := testenv.Need(t, "git"), newUser(t)
	repo := r.kit("repo.git", "", "docs/page", "first")
	script := exec.Command("sh", "-ec", "git init -q; git add .; git -c user.name=Ada -c user.email=ada@example.com commit -qm One; git tag v1; git rev-parse HEAD")
	script.Dir, script.Env = repo, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	commit := strings.TrimSpace(string(must(script.Output())))
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + filepath.Dir(repo)}})
	defer server.Close()
	r.request.Network.Allow = []string{"git.test"}
	r.request.Network.Hosts = []string{"git.test=127.0.0.1"}
	url := strings.Replace(server.URL, "127.0.0.1", "git.test", 1) + "/repo.git"
	choice, _ := r.project(fmt.Sprintf("FROM agentbox/base\nADD --checksum=%s %s#v1:docs /docs\nADD %[2]s /all", commit, url))
	r.prints(r.boot(r.bundle(choice)), "ls -A /all; cat /docs/page", "docs\nrepo.git.yaml\nfirst")
	choice, _ = r.project(fmt.Sprintf("FROM scratch\nADD --checksum=%040d %s /", 0, url))
	choice.Yes = true
	_, err := r.tryBundle(choice)
	r.shows(fmt.Sprint(err), "the commit is "+commit)
}

func TestPushedImageKeepsItsMetadataAndItsTriggersNeedConsent(t *testing.T) {
	r := newUser(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	ref := strings.TrimPrefix(server.URL, "http://") + "/" + strings.ToLower(rand.Text()) + ":1"
	text := "FROM scratch\nLABEL devcontainer.metadata=[]\nEXPOSE 80\nVOLUME /v\nSTOPSIGNAL 3\nHEALTHCHECK NONE\nSHELL [\"sh\"]\nONBUILD RUN x\n"
	s := must(Examine(t.Context(), r.host, Choice{Workload: r.kit("app", "schemaVersion: \"3\"\nkind: workload\n", "app.dockerfile", text)}))
	defer s.Close()
	built := must(s.builder(r.pool, agentbox.Network{}).content(t.Context(), s.main()))
	must(s.Push(t.Context(), r.pool, agentbox.Network{}, ref))
	if d := cmp.Diff(built.Config, must(s.loader.Store.Pull(t.Context(), ref, true)).Config); d != "" || built.Config.Healthcheck == nil {
		t.Error(d, built.Config)
	}
	r.refuses(Choice{Kits: []string{r.kit("heir", mixin+"build: FROM "+ref+"\n")}}, "--yes")
}
