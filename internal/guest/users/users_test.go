//go:build linux

package users_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

// sandbox returns one with real users, among them db, and node as another name of the agent.
func sandbox(t *testing.T, request agentbox.Request) *agentbox.Runner {
	t.Helper()
	r := testenv.Acquire(t, nil, request).Runner()
	if testenv.Sh(t, r, "wc -l </proc/self/uid_map") == "1\n" {
		t.Skip("this user has no range of ids")
	}
	testenv.Sh(t, r.At("/", agentbox.Root), `groupadd -g 700 team; groupadd -g 701 db; useradd -m -u 701 -g db -G team -s /bin/bash db
		useradd -mo -u 1000 -g agent node 2>/dev/null; chmod 700 /home/db`)
	return r
}

// prints runs each script, and compares what it prints, errors included, apart from white space.
func prints(t *testing.T, r *agentbox.Runner, scripts [][2]string) {
	t.Helper()
	for _, s := range scripts {
		if got := strings.Join(strings.Fields(testenv.Sh(t, r, "exec 2>&1; set +e\n"+s[0]+"\ntrue")), " "); got != s[1] {
			t.Errorf("%s\n got: %s\nwant: %s", s[0], got, s[1])
		}
	}
}

const (
	identity = `echo $(id -u) $(id -G) $HOME $USER $SHELL`
	// isAgent prints agent only for the real one, and not for a stranger that has its number.
	isAgent = `sh -c 'id -u; id -G; grep CapPrm /proc/self/status; test -w /etc -a -O /home/agent && echo writes'`
	agent   = "1000 1000 CapPrm: 0000000000000000 writes"
)

func TestACommandRunsAsAnyUser(t *testing.T) {
	r := sandbox(t, agentbox.Request{})
	testenv.Sh(t, r, "chmod 700 .") // which must keep nobody from starting there
	for user, want := range map[agentbox.User]string{
		"db": "701 701 700 /home/db db /bin/bash", "701": "701 701 700 /home/db db /bin/bash", "db:team": "701 700 /home/db db /bin/bash",
		"4321": "4321 0 / /bin/sh", "4321:55": "4321 55 / /bin/sh", "0": "0 0 /root root /bin/bash",
		"1000": "1000 1000 /home/agent agent /bin/bash", "node": "1000 1000 /home/node node /bin/sh",
	} {
		prints(t, r.At(".", user), [][2]string{{identity + " >/dev/stdout", want}})
	}
	for _, user := range []agentbox.User{"absent", "db:absent", "65536"} {
		_, err := r.At(".", user).Output(t.Context(), "true")
		if _, err2 := r.At("/", user).ReadFile(t.Context(), "etc/passwd"); !errors.Is(err, agentbox.ErrUser) || !errors.Is(err2, agentbox.ErrUser) {
			t.Errorf("as %s: %v, and %v", user, err, err2)
		}
	}
}

func TestPermissionsAreReal(t *testing.T) {
	r := sandbox(t, agentbox.Request{})
	if err := r.At("/home/db", "db").WriteFile(t.Context(), "data", []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := r.At("/", agentbox.Agent).ReadFile(t.Context(), "home/db/data"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("the agent read another user's file: %v", err)
	}
	if err := r.At("/etc", "db").WriteFile(t.Context(), "new", nil, 0o644); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("db wrote in /etc: %v", err)
	}
	const try = `try() { "$@" >/dev/null 2>&1 && echo done || echo refused; }; `
	prints(t, r, [][2]string{
		{"sudo stat -c %U:%G /home/db/data", "db:db"},
		{try + "try ls /home/db; try chmod 2777 /home/db; try sudo -u nobody touch /etc/new", "refused refused refused"},
		{try + "try sudo -u db chmod 4777 /etc/passwd; try sudo -u db chown agent /home/db/data", "refused refused"},
		{"sudo -u db chmod 6750 /home/db/data; sudo stat -c %a /home/db/data", "750"},
		{try + "try sudo -u db setpriv --reuid 1000 true; try sudo -u db perl -e '$> = 1000; exit !!$!'", "refused refused"},
		{try + "try sudo nsenter --preserve-credentials --user --target 1 true", "refused"},
		{"sudo -u db sudo id; sudo -u db su -c id", "sudo: only root and the agent may use sudo su: only root and the agent may use sudo"},
		{"sudo grep CapBnd /proc/self/status", "CapBnd: 00000000000400eb"},
	})
}

func TestTheID1000IsTheAgent(t *testing.T) {
	r := sandbox(t, agentbox.Request{})
	probe, err := os.ReadFile(testenv.Program(t, "internal/guest/users/testdata/drop"))
	if err == nil {
		err = r.WriteFile(t.Context(), "drop", probe, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	const peer = `perl -MSocket -e '$name = pack_sockaddr_un("\0peer"); socket L, AF_UNIX, SOCK_STREAM, 0; bind L, $name; listen L, 1; $| = 1;
		print "ready\n"; accept C, L; print STDERR join(" ", (unpack "III", getsockopt C, SOL_SOCKET, SO_PEERCRED)[1, 2]), "\n"'`
	const client = `perl -MSocket -e '<STDIN>; socket C, AF_UNIX, SOCK_STREAM, 0; connect C, pack_sockaddr_un("\0peer"); <C>'`
	prints(t, r, [][2]string{
		{"sudo runuser -u agent -- " + isAgent, agent},
		{"echo " + `"` + isAgent + `"` + " | sudo su agent", agent},
		{"sudo setpriv --reuid 1000 --regid 1000 --init-groups " + isAgent, agent},
		{"sudo chroot --userspec node:agent / " + isAgent, agent},
		{"sudo ./drop /bin/" + isAgent, agent},
		{"sudo ./drop fork " + isAgent, agent},
		{`sudo perl -e '$) = "1000 1000"; $< = 1000; $< = 0; $> = 1000; open F, ">/tmp/temporary" or die; $> = 0; exec "stat -c %U /home/db/."'; test -O /tmp/temporary || echo lost`, "db"},
		{"sudo -u db mkdir -p /tmp/x/y; sudo chown -R agent:agent /tmp/x; touch /tmp/x/y/z; stat -c %U:%G /tmp/x/y", "agent:agent"},
		{"sudo chown 1000:team /tmp/x; stat -c %U:%G /tmp/x; sudo chown db:1000 /tmp/x; stat -c %U:%G /tmp/x", "agent:team db:agent"},
		{"sudo -u db touch /tmp/held; sudo chown agent /dev/stdin </tmp/held; stat -c %U /tmp/held", "agent"},
		{"sudo -u db " + peer + " | " + client, "1000 1000"},
		{"sudo -u db " + peer + " | sudo " + client, "0 0"},
		{"sudo install -d -m 770 -o db -g team /srv/team; sudo usermod -aG team agent", ""},
		{"id -Gn; touch /srv/team/file; su agent -c 'id -Gn'", "agent team agent team"},
	})
}

func TestRootManagesOtherUsersProcesses(t *testing.T) {
	r := sandbox(t, agentbox.Request{})
	prints(t, r.At("/", agentbox.Root), [][2]string{{`mkfifo -m 666 /tmp/up
		setpriv --reuid db perl -e 'open F, ">/tmp/up"; close F; sleep' & cat /tmp/up
		start-stop-daemon --stop --exec /usr/bin/perl && wait $! 2>/dev/null; echo $?`, "143"}})

	process, err := r.Start(t.Context(), agentbox.Command{User: "db", Args: []string{"setsid", "-w", "sh", "-c", "echo >/tmp/up; exec sleep 1000"}})
	if err != nil {
		t.Fatal(err)
	}
	testenv.Sh(t, r, "cat /tmp/up; pgrep -u db")
	if err := process.Kill(t.Context()); err != nil {
		t.Fatal(err)
	}
	prints(t, r, [][2]string{{"pgrep -u db -r R,S", ""}})
}

func TestWhatRootLeavesInAProjectIsTheHostUsers(t *testing.T) {
	dir := t.TempDir()
	r := sandbox(t, agentbox.Request{Mounts: []agentbox.Mount{{Source: dir, Target: "/project", Access: agentbox.ReadWrite}}})
	testenv.Sh(t, r.At("/project", agentbox.Root), "touch /home/db/row; cp -a /home/db copy; tar -C /home -c db | tar -x; touch file; chown db:team file")
	if err := filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if s := info.Sys().(*syscall.Stat_t); int(s.Uid) != os.Getuid() || int(s.Gid) != os.Getgid() {
			t.Errorf("%s is %d:%d's", name, s.Uid, s.Gid)
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func TestAnEmptyFolderOfAProjectCanBeAnotherUsers(t *testing.T) {
	r := sandbox(t, agentbox.Request{Mounts: []agentbox.Mount{{Source: t.TempDir(), Target: "/project", Access: agentbox.ReadWrite}}})
	const script = "chmod 755 .; mkdir data; sudo chown db data; sudo -u db touch data/row; sudo stat -c %U data data/row"
	if got := strings.Fields(testenv.Sh(t, r.At("/project", ""), script)); !slices.Equal(got, []string{"db", "db"}) {
		t.Errorf("the owners are %v", got)
	}
}

func TestChangesRecordTrueOwners(t *testing.T) {
	r := sandbox(t, agentbox.Request{})
	var layer bytes.Buffer
	if err := r.Changes(t.Context(), &layer, func() error {
		testenv.Sh(t, r, `sudo mkdir /opt/given; sudo chown agent: /opt/given; sudo touch /opt/root; sudo -u db touch /home/db/file
			touch /opt/given/file /home/node/file ~/file; sudo install -o db -g team /dev/null ~/other; sudo ln -s x /opt/link; sudo chown -h db /opt/link`)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for archive := tar.NewReader(&layer); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		got[header.Name] = fmt.Sprint(header.Uid, ":", header.Gid)
	}
	for name, want := range map[string]string{
		"opt/": "0:0", "opt/root": "0:0", "opt/given/": "1000:1000", "opt/given/file": "1000:1000", "opt/link": "701:0",
		"home/db/file": "701:701", "home/node/file": "1000:1000", "home/agent/file": "1000:1000", "home/agent/other": "701:700",
	} {
		if got[name] != want {
			t.Errorf("%s is recorded as %q, want %s", name, got[name], want)
		}
	}
}

func TestSudoAsScriptsUseIt(t *testing.T) {
	prints(t, sandbox(t, agentbox.Request{}), [][2]string{
		{"sudo -nHE -u '#701' -- sh -c '" + identity + "'", "701 701 700 /home/db db /bin/bash"},
		{"sudo -g team sh -c 'id -un; id -gn'", "agent team"},
		{`sudo -iu db echo '$HOME' 'a  "b' '$(id)' ''; sudo -iu db pwd; echo pwd | sudo -s`, `/home/db a "b $(id) /home/db /home/agent/workspace`},
		{"sudo A=1 printenv A SUDO_USER SUDO_UID; sudo -D /opt pwd", "1 agent 1000 /opt"},
		{"sudo -v && sudo -k && sudo -l id -u; sudo -l | grep -c NOPASSWD", "/usr/bin/id -u 1"},
		{"PATH=/usr/local/bin sudo nologin; sudo absent; echo $?", "This account is currently not available. sudo: absent: command not found 127"},
		{"su db -c 'id -un'; su - -c 'id -un; pwd'; runuser -u db id; sudo su - db -c pwd", "db root /root uid=701(db) gid=701(db) groups=701(db),700(team) /home/db"},
	})
}

func TestSudoGivesACommandATerminal(t *testing.T) {
	r := sandbox(t, agentbox.Request{})
	// The job in the background writes only after sudo has ended, and would not if it were hung up on.
	const script = `mkfifo -m 666 /tmp/go /tmp/done; before=$(stty -g)
		sudo -u db sh -c 'stty size </dev/tty; stat -c %U $(tty); (exec 3<>/tmp/done 4<>/tmp/go; echo >&3; read x <&4; echo alive >&3) & read x </tmp/done; exit 3'
		echo $?; test $before = $(stty -g) && echo restored; exec 5<>/tmp/go 6<>/tmp/done; echo >&5; timeout 20 head -1 <&6`
	result, err := r.Run(t.Context(), agentbox.Command{Args: []string{"sh", "-c", script}, Terminal: &agentbox.Size{Rows: 30, Columns: 90}})
	if got := strings.Join(strings.Fields(string(result.Stdout)), " "); err != nil || got != "30 90 db 3 restored alive" {
		t.Errorf("got %q, %v", got, err)
	}
}

// Only one filter in a chain can have a listener, and on some hosts, such as WSL, every process is under one that has.
func TestWithoutAListenerTheID1000IsNoStranger(t *testing.T) {
	const variable = "AGENTBOX_TEST_LISTENER"
	if os.Getuid() != 0 || testing.Short() {
		t.Skip("it needs a sandbox, and only root can install a filter and still map a range")
	}
	if os.Getenv(variable) == "" {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		again.Env = append(os.Environ(), variable+"=1")
		if out, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	allow := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&allow))); errno != 0 {
		t.Skip("no listener can be added: ", errno)
	}
	prints(t, sandbox(t, agentbox.Request{}), [][2]string{
		{"sudo mkdir /opt/x; sudo chown agent:agent /opt/x; su agent -c 'touch /opt/x/y'; stat -c %U:%G /opt/x/y; su db -c 'id -un'", "agent:agent db"},
	})
}

func TestAnImagesOwnSudoWorks(t *testing.T) {
	pool, request := testenv.Pool(t, agentbox.Config{}), agentbox.Request{Keep: "kept"}
	lease := testenv.Acquire(t, pool, request)
	testenv.Sh(t, lease.Runner(), "cp /bin/false /usr/bin/sudo; sed -i /^agent:/d /etc/shadow")
	if err := lease.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	prints(t, testenv.Acquire(t, pool, request).Runner(), [][2]string{{"/usr/bin/sudo su agent -c 'id -un'", "agent"}})
}
