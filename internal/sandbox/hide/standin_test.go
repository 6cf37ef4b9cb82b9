package hide

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/testenv"
)

func (p project) standIns() *StandIns {
	s, err := OpenStandIns(p.dirs.State+"/stand-ins", false)
	if err != nil {
		p.Fatal(err)
	}
	return s
}

func (p project) made(m agentbox.Mount, err error) agentbox.Mount {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
	return m
}

// written checks the notes, and returns where the first one says that the sandbox's version is.
func (p project) written(s *StandIns, patterns ...string) (kept string) {
	p.Helper()
	notes, err := s.Written(p.dirs.State + "/kept")
	if err != nil || len(notes) != len(patterns) {
		p.Fatalf("notes: %q, %v", notes, err)
	}
	for i, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(notes[i]) {
			p.Fatalf("%q does not match %s", notes[i], pattern)
		}
	}
	if len(notes) == 0 {
		return ""
	}
	return regexp.MustCompile(`kept at ([^;]*)`).FindStringSubmatch(notes[0])[1]
}

func TestAWriteToAStandInIsToldOnceAndKept(t *testing.T) {
	p := newProject(t, "put .env data/real; chmod 640 .env")
	s := p.standIns()
	file, folder := p.made(s.Empty(p.top+"/.env")).Source, p.made(s.Empty(p.top+"/data")).Source
	if info, _ := os.Stat(file); info.Size() != 0 || info.Mode() != 0o640 || info.ModTime().Year() > 2000 {
		t.Errorf("the stand-in is %v", fs.FormatFileInfo(info))
	}
	p.written(s)
	p.sh("echo A=1 >" + file)
	keptFile := p.written(s, `wrote to .*/top/\.env, which is hidden.*--include`)
	p.sh("echo A=1 >" + file)
	p.written(p.standIns())
	p.sh("cd " + folder + `; put a/b "$(printf '\377')"; mkfifo pipe; ln -s ` + p.top + "/data link; chmod 0 a/b a .")
	keptFolder := p.written(s, `wrote to "\\xff", a/b, link in .*/top/data`)
	p.written(s)
	p.sh("echo A=2 >" + p.made(p.standIns().Empty(p.top+"/.env")).Source)
	p.written(s, `\.env`)
	p.sh("chmod -R u+w ../state/stand-ins; rm -r ../state/stand-ins; grep -qx A=2 " + keptFile + "; grep -q secret " + keptFolder + "/a/b; test -L " + keptFolder + "/link; grep -qx secret .env")
}

func TestACopyFollowsTheHostUntilTheSandboxChangesIt(t *testing.T) {
	p := newProject(t, "put hooks/pre-commit; chmod +x hooks/pre-commit; ln -s hooks link")
	s := p.standIns()
	copied := p.made(s.Copy(p.top + "/hooks")).Source
	p.sh("test -x " + copied + "/pre-commit; rm " + copied + "/*; put " + copied + "/pre-commit hooks/new")
	p.written(s)
	p.made(s.Copy(p.top + "/hooks"))
	p.sh("test -e " + copied + "/new; echo changed >" + copied + "/new; put hooks/newer")
	p.sh("test \"$(ls " + p.written(s, "wrote to new in .*protected") + ")\" = new")
	p.made(s.Copy(p.top + "/hooks"))
	p.sh("grep -q changed " + copied + "/new; ! test -e " + copied + "/newer")

	p.sh("test -d " + p.made(s.Copy(p.top+"/missing/hooks")).Source)
	p.sh("put hooks/sub/f")
	for _, name := range []string{"link", "link/sub"} {
		if _, err := s.Copy(p.top + "/" + name); err == nil || !strings.Contains(err.Error(), "link") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	files, bytes, total := maxKeptFiles, maxKeptBytes, maxKeptTotal
	t.Cleanup(func() { maxKeptFiles, maxKeptBytes, maxKeptTotal = files, bytes, total })
	maxKeptFiles, maxKeptBytes = 3, 100
	p := newProject(t, "put a b c/x ../state/kept/old/f ../state/kept/recent/f")
	old := time.Now().Add(-keptFor - time.Hour)
	_ = os.Chtimes(p.dirs.State+"/kept/old", old, old)
	s := p.standIns()
	p.written(s)
	p.sh("! test -e ../state/kept/old")
	p.sh("seq 100 >" + p.made(s.Empty(p.top+"/a")).Source)
	p.written(s, "the rest is in "+s.files)
	p.sh("cd " + p.made(s.Empty(p.top+"/c")).Source + "; put 1 2 3 4 5")
	p.sh("test $(ls " + p.written(s, "Only 3 files") + " | wc -l) = 3; test -e ../state/kept/recent")
	maxKeptTotal = 1
	p.sh("echo x >" + p.made(s.Empty(p.top+"/b")).Source)
	p.sh("grep -q x " + p.written(s, "/b,") + "; test $(ls ../state/kept | wc -l) = 1")
}

func TestStandInsOfVersion1Open(t *testing.T) {
	fixture, _ := filepath.Abs("testdata/v1/stand-ins")
	p := newProject(t, "mkdir ../state; cp -r "+fixture+" ../state")
	p.sh("grep -qx KEY=1 " + p.written(p.standIns(), "wrote to /folder/.env.*/abcdefghij/.env"))
}

func TestCoverHidesAPathInARunningSandbox(t *testing.T) {
	pool := testenv.Pool(t, agentbox.Config{})
	testenv.Acquire(t, pool, agentbox.Request{}) // finds the image while the home is the real one
	p := newProject(t, "put .env data/key ro/key other; ln -s . link")
	if os.Geteuid() == 0 {
		p.sh("chown -R 4321:4321 .")
	}
	s, top := p.standIns(), workspace.Target(p.top)
	lease := testenv.Acquire(t, pool, agentbox.Request{Dir: top, Mounts: []agentbox.Mount{
		{Source: p.top, Target: top, Access: agentbox.ReadWrite}, {Source: p.top + "/ro", Target: top + "/ro"},
		p.made(s.Empty(p.top + "/.env")), s.Mount(),
	}})
	testenv.Sh(t, lease.Runner(), "test ! -s .env; echo mine >.env")
	p.sh("sed -i s/s/S/ .env")
	testenv.Sh(t, lease.Runner(), "grep -q Secret .env")
	for _, name := range []string{".env", "data", "ro/key", "link", "link/other", "gone"} {
		if err := s.Cover(t.Context(), lease, p.top+"/"+name, top+"/"+name); err != nil {
			t.Fatal(name, err)
		}
	}
	testenv.Sh(t, lease.Runner(), `
		fails() { if sudo sh -c "$1" 2>/dev/null; then echo "$1 worked"; exit 1; fi; }
		grep -qx mine .env; echo more >>.env; test ! -e data/key; echo x >data/new; test ! -s ro/key; grep -q secret other
		fails 'echo x >ro/key'; fails 'umount .env'; fails 'rm .env'; fails 'mv data d'; fails 'ln .env copy'
		fails "ln -s / $1/new"; fails "rm -r $1/*"; fails "mv $1 /dev/shm"; fails 'mv /dev/agentbox /dev/other'; fails 'touch /dev/new'`, s.Mount().Target)
	p.written(s, `/\.env,`, "new in .*/data,")
	p.sh("grep -qx Secret .env; ! test -e data/new")

	ours, theirs := net.Pipe()
	go lease.Lend(t.Context(), theirs)
	lent, err := agentbox.Join(t.Context(), ours)
	if err != nil {
		t.Fatal(err)
	}
	defer ours.Close()
	if err := s.Cover(t.Context(), lent, p.top+"/other", top+"/other"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a lent lease: %v", err)
	}
}
