//go:build linux

package local_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestEveryWayToASetuidFileFails(t *testing.T) {
	dir := t.TempDir()
	runner := testenv.Acquire(t, nil, agentbox.Request{Mounts: []agentbox.Mount{{Source: dir, Target: agentbox.DefaultDir, Access: agentbox.ReadWrite}}}).Runner()
	testenv.Sh(t, runner.At(".", agentbox.Root), `
		touch by-path by-fd; mkdir folder
		chmod 6750 by-path folder
		perl -e 'open my $f, "<", "by-fd" or die; chmod 04750, $f or die $!'
		install -m 2750 /bin/true installed
		perl -e 'use Fcntl; sysopen my $f, "plain", O_CREAT|O_WRONLY, 0750 or die; sysopen $f, "created", O_CREAT|O_WRONLY, 04750 and die'`)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, _ := entry.Info(); info.Mode()&^fs.ModeDir != 0o750 {
			t.Errorf("%s has mode %v", entry.Name(), info.Mode())
		}
	}
	if len(entries) != 5 {
		t.Errorf("the host has %v", entries)
	}
}

func TestSudoGivesRootOnTheCallersStreams(t *testing.T) {
	runner := testenv.Acquire(t, nil, agentbox.Request{}).Runner()
	got := testenv.Sh(t, runner, `echo in | sudo A=b sh -c 'cat; id -un; echo $A $HOME $PWD; chown 7:7 .; exit 3' || echo $?`)
	if want := "in\nroot\nb /root " + agentbox.DefaultDir + "\n3\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKillReachesWhatSudoStartedAndWhatKeepsForking(t *testing.T) {
	runner := testenv.Acquire(t, nil, agentbox.Request{}).Runner()
	process, err := runner.Start(t.Context(), agentbox.Command{Args: []string{"sh", "-c", `
		sudo setsid -f sleep 1000
		perl -e 'use POSIX; while (1) { exit if fork; setsid; open my $f, ">>", "hops"; print $f "." }'
		until [ -s hops ]; do sleep 0.01; done`}})
	if err != nil {
		t.Fatal(err)
	}
	_, err = process.Wait()
	if err := errors.Join(err, process.Kill(t.Context())); err != nil {
		t.Fatal(err)
	}
	testenv.Sh(t, runner, `rm hops; sleep 0.2; test ! -e hops; ! grep -qsx sleep /proc/[0-9]*/comm`)
}

func TestTheGuestsOwnFilesAreOutOfACommandsReach(t *testing.T) {
	runner := testenv.Acquire(t, nil, agentbox.Request{}).Runner()
	for fd := range 32 {
		command := agentbox.Command{Args: []string{"pwd"}, Dir: "/proc/self/fd/" + strconv.Itoa(fd), User: agentbox.Root}
		if result, err := runner.Run(t.Context(), command); err == nil {
			t.Errorf("a command started in %s: %s", command.Dir, result.Stdout)
		}
	}
	if _, err := runner.Run(t.Context(), agentbox.Command{Args: []string{"pwd"}, Dir: "/proc/self"}); err != nil {
		t.Error(err)
	}
}

func TestChangesAreALayerOfWhatACommandDid(t *testing.T) {
	runner := testenv.Acquire(t, nil, agentbox.Request{}).Runner()
	testenv.Sh(t, runner, `mkdir -p /opt/old/deep /opt/kept; touch /opt/old/deep/f /opt/kept/same /opt/kept/edited`)
	var layer bytes.Buffer
	if err := runner.Changes(t.Context(), &layer, func() error {
		testenv.Sh(t, runner, `rm -r /opt/old; echo x >/opt/kept/edited; echo y >/opt/new; ln /opt/new /opt/twin; touch /tmp/t /dev/shm/s`)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	var got []string
	for archive := tar.NewReader(&layer); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		got = append(got, strings.TrimSpace(header.Name+" "+header.Linkname))
	}
	if want := []string{"opt/", "opt/kept/", "opt/kept/edited", "opt/new", "opt/twin opt/new", "opt/.wh.old"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
