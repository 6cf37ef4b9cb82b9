//go:build linux

package emulate_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
)

// prelude has what the scripts share. The user bob is 700:701, and also in the group 702.
const prelude = `
	bob() { setpriv --reuid 700 --regid 701 --groups 702 "$@"; }
	owner() { stat -c %u:%g "$@"; }
	fails() { if "$@" 2>/dev/null; then echo "$* succeeded"; fi; }
`

func emulated(t *testing.T, pool *agentbox.Pool, request agentbox.Request) *agentbox.Lease {
	t.Setenv(idrange.Variable, "emulated")
	return testenv.Acquire(t, pool, request)
}

// prints runs a script, and compares the words of its output.
func prints(t *testing.T, runner *agentbox.Runner, script, want string) {
	t.Helper()
	if got := strings.Join(strings.Fields(testenv.Sh(t, runner, prelude+script)), " "); got != want {
		t.Errorf("%s\ngot  %s\nwant %s", script, got, want)
	}
}

func TestWhatProgramsSee(t *testing.T) {
	root := emulated(t, nil, agentbox.Request{}).Runner().At("/", agentbox.Root)
	testenv.Sh(t, root, `groupadd -g 701 bob; groupadd -g 702 crew; useradd -m -u 700 -g bob -G crew bob`)
	const bob = "700 701 702"
	for _, c := range []struct{ name, script, want string }{
		{"every way to a user", `ids='id -u; id -G'
			su bob -c "$ids"; su - bob -c "$ids"; runuser -u bob -- sh -c "$ids"; sudo -u bob sh -c "$ids"; bob sh -c "$ids"`,
			strings.TrimSpace(strings.Repeat(bob+" ", 5))},
		{"a change leaves other processes alone", `bob true; id -u`, "0"},
		{"root is not regained", `fails bob setpriv --reuid 0 true; fails bob setpriv --clear-groups true; fails bob chroot / true
			perl -e '$> = 700; print "$> "; $> = 0; print "$> "; use POSIX; setuid 700; $> = 0; print $>'`, "700 0 700"},
		{"exec forgets the saved user", `perl -e 'use POSIX; $< = 700; $> = 700; exec qw(perl -e), q{$> = 0; print $>}'`, "700"},
		{"capabilities can be kept", `bob --inh-caps +chown --ambient-caps +chown sh -c 'touch f; chown 9 f'; owner f`, "9:701"},
		{"limits do not carry the user away", `bob prlimit --locks=unlimited id -u; bob prlimit --locks=5 id -u`, "700 700"},
		{"chown", `touch f; mkdir d; chmod 400 f; chown 7:8 f d; owner f d; chgrp 9 f; owner f; chown 0:0 f; owner f; fails chown 7 missing`,
			"7:8 7:8 7:9 0:0"},
		{"every form of stat", `touch f; chown 7:8 f; ln -s f l; find f -printf '%U:%G '
			perl -e 'open F, "f"; print join(":", (@$_)[4, 5]), " " for [stat "l"], [lstat "l"], [stat F]'; owner - <f`, "7:8 7:8 0:0 7:8 7:8"},
		{"a descriptor's link stays a link", `touch f; chown 7:8 f; stat -c %F /proc/self/fd/0 <f; chown 7 /dev/stdout`, "symbolic link"},
		{"an owner follows its file", `touch f; chown 7:8 f; mv f g; ln g h; cp -a g i; cp g j; owner g h i j`, "7:8 7:8 7:8 0:0"},
		{"files without attributes", `touch f; ln -s f l; mkfifo p; chown -h 7:8 l p; owner f l p
			install -d -o 5 -g 6 d; perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; bind S, pack_sockaddr_un "d/s"'; owner d/s`, "0:0 7:8 7:8 5:6"},
		{"a link from the image", `chown -h 7:8 /bin; owner /bin; chown -h 0:0 /bin`, "7:8"},
		{"a user's new files", `bob sh -c 'umask 27; echo text >f; mkdir d/; mkfifo p; ln -s f l; mktemp -p . XXX >name; : >/dev/shm/f'
			stat -c %u:%g:%a f d p "$(cat name)" /dev/shm/f; owner l; cat l`, "700:701:640 700:701:750 700:701:640 700:701:600 700:701:640 700:701 text"},
		{"a user's open keeps its flags", `echo a >f; bob sh -c 'echo b >>f; echo c >>g; echo d >>g'; owner f; cat f g; fails bob sh -Cc ': >f'; fails bob mkdir f
			bob perl -e 'sysopen F, ".", 2 | (` + fmt.Sprint(unix.O_TMPFILE) + `) or die; print +(stat F)[4]'`, "0:0 a b c d 700"},
		{"a user gives nothing away", `touch theirs; bob touch f; fails bob chown 7 f; fails bob chgrp 7 f; fails bob chown 700 theirs; bob chgrp 702 f; owner f`,
			"700:702"},
		{"archives", `mkdir d; install -o 7 -g 8 /dev/null d/f; ln -s f d/l; chown -h 5:6 d/l; tar -cf a.tar d; rm -r d; tar -xf a.tar; owner d/f d/l`, "7:8 5:6"},
		{"the agent owns root's files", `touch f; su agent -c 'stat -c %u f'; chown agent f; owner f`, "1000 1000:0"},
		{"a process's folder", `bob sh -c 'stat -c %u:%g /proc/$$'; owner /proc/$$ /proc/1`, "700:701 0:0 1000:1000"},
		{"names are the caller's in a chroot", `mkdir -p jail/etc/d; touch jail/etc/passwd; ln -s /etc/passwd jail/link
			perl -e 'chroot "jail"; chdir "/etc"; chown 7, 8, "../../link" or die; $> = 700; mkdir "/../etc/d/new" or die; print +(stat "/link")[4], " "'
			owner jail/etc/passwd /etc/passwd jail/etc/d/new`, "7 7:8 0:0 700:0"},
		{"no link in /proc is followed for a caller", `touch f; chown 7:8 "/proc/$$/cwd/f"; owner f`, "0:0"},
		{"an ACL for a user is accepted", `touch f; perl -e '$acl = pack "V(vvV)*", 2, 1, 6, 0, 2, 6, 700, 4, 4, 0, 16, 6, 0, 32, 4, 0;
			syscall(` + fmt.Sprint(unix.SYS_SETXATTR) + `, $f = "f", $name = "system.posix_acl_access", $acl, length $acl, 0) and die $!'`, ""},
		{"a job's end fails no test of the shell's", `for job in $(seq 200); do true & for try in 1 2 3 4 5 6 7 8 9; do [ -d /etc ]; done; done`, ""},
		{"a socket's peer", `cat >peer <<-'END'
				use Socket; $| = 1;
				socket S, AF_UNIX, SOCK_STREAM, 0; $address = pack_sockaddr_un "\0peer";
				if (!@ARGV) { connect S, $address or die; syswrite S, $$; shutdown S, 1; <S>; exit }
				bind S, $address; listen S, 1; exec @ARGV unless fork; accept C, S;
				($pid, @ids) = unpack "iII", getsockopt C, SOL_SOCKET, SO_PEERCRED;
				print join(":", @ids, $pid == <C>), " "; close C; close S; wait;
			END
			for user in bob agent root; do perl peer sudo -u $user perl peer; done`, "700:701:1 1000:1000:1 0:0:1"},
	} {
		t.Run(c.name, func(t *testing.T) { prints(t, root, `cd "$(mktemp -d)"; `+c.script, c.want) })
	}
}

func TestOwnersLastAndReachLayers(t *testing.T) {
	t.Setenv(idrange.Variable, "emulated")
	pool, request := testenv.Pool(t, agentbox.Config{}), agentbox.Request{Keep: "owners"}
	lease := emulated(t, pool, request)
	root, bob := lease.Runner().At("/", agentbox.Root), lease.Runner().At("/srv", "700:701")
	var layer bytes.Buffer
	if err := root.Changes(t.Context(), &layer, func() error {
		testenv.Sh(t, root, `install -m 400 -o 7 -g 8 /dev/null /srv/given; ln -s given /srv/link; chown -h 5:6 /srv/link; chgrp 9 /etc/shells`)
		testenv.Sh(t, bob, `mkdir made; ln -s .. made/link`)
		return bob.WriteFile(t.Context(), "written/file", nil, 0o600)
	}); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for archive := tar.NewReader(&layer); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		if header.Uid != 0 || header.Gid != 0 {
			got[filepath.Clean(header.Name)] = fmt.Sprint(header.Uid, ":", header.Gid)
		}
	}
	want := map[string]string{"etc/shells": "0:9", "srv/given": "7:8", "srv/link": "5:6",
		"srv/made": "700:701", "srv/made/link": "700:701", "srv/written": "700:701", "srv/written/file": "700:701"}
	if !maps.Equal(got, want) {
		t.Errorf("the layer has %v, want %v", got, want)
	}
	if err := lease.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	prints(t, emulated(t, pool, request).Runner().At("/srv", agentbox.Root), `owner given made made/link written/file`, "7:8 700:701 700:701 700:701")
}

func TestNoOwnerIsWrittenInAUsersFolder(t *testing.T) {
	dir := t.TempDir()
	lease := emulated(t, nil, agentbox.Request{Mounts: []agentbox.Mount{{Source: dir, Target: agentbox.DefaultDir, Access: agentbox.ReadWrite}}})
	if err := lease.Runner().At(".", "700:701").WriteFile(t.Context(), "written", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	prints(t, lease.Runner().At(".", agentbox.Root), `
		touch given agents; chown 7:8 given; chown agent:agent agents; bob touch made; bob mkdir -m 2755 folder
		install -o 5 -g 6 /dev/null /tmp/moved; mv /tmp/moved .
		owner given agents made folder moved written`, "7:8 0:0 700:701 700:701 5:6 700:701")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if _, err := unix.Getxattr(filepath.Join(dir, entry.Name()), wire.OwnerAttribute, nil); err == nil {
			t.Errorf("%s has the attribute", entry.Name())
		}
	}
	if len(entries) != 6 {
		t.Errorf("the host has %v", entries)
	}
}

func TestTheGuestMakesOnlySoManyFilesInMemory(t *testing.T) {
	root := emulated(t, nil, agentbox.Request{}).Runner().At("/dev/shm", agentbox.Root)
	prints(t, root, `bob touch early; perl -e 'link "early", $_ or die for 1..65536'; bob touch late; owner early late`, "700:701 0:0")
}
