//go:build integration

package dockerinside

import (
	"os"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/conformance"
	"github.com/agentbox/agentbox/conformance/providertest"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestProofsHoldWithDocker(t *testing.T) {
	if !providertest.Rerun() {
		t.Setenv("AGENTBOX_HOME", testenv.Home(t))
	}
	providertest.Proofs(t, conformance.Subject{Provider: testenv.Local(t, os.Getenv("AGENTBOX_HOME")), Docker: true})
}

func TestKeptSandbox(t *testing.T) {
	eachUser(t, func(u user) {
		u.create()
		u.inside(`small; docker create --name once small true
			docker run --rm --network none -v data:/v small sh -c 'echo kept >/v/a; chown 70 /v/a; chmod 600 /v/a'`)
		const read = `docker run --rm --network none -u 70 -v data:/v small cat /v/a; docker ps -a --format '{{.Names}}' | sort`

		u.run("without a restart policy the daemon stays down", func(u user) {
			u.host(`agentbox stop box`)
			u.prints("kept\nonce", `fails pgrep 'dockerd|containerd'; `+read)
		})
		u.inside(`docker run -d --name always --restart unless-stopped --network none small sleep 7654 >/dev/null`)
		u.run("a container comes back after its daemon is killed", func(u user) {
			u.inside(`old=$(pgrep -f '^sleep 7654'); sudo pkill -KILL -x dockerd
				new() { pgrep -f '^sleep 7654' | grep -vx $old; }; until_true new`)
		})
		u.run("a fork has it all, and the origin goes on", func(u user) {
			u.host(`agentbox fork box copy`)
			u.equal(u.host(`agentbox exec copy -- sh -ec "$1"; agentbox rm --force copy >/dev/null`, read), "kept\nalways\nonce")
			u.inside(`docker exec always true`)
		})
		u.run("all comes back after the sandbox is killed", func(u user) {
			u.host(`guest=$(sed 's/.*"pid":\([0-9]*\).*/\1/' "$AGENTBOX_HOME"/state/local/*/sandbox.json); kill -KILL $guest
				while agentbox ls --json | grep -q '"status": "running"'; do sleep 0.05; done`)
			u.prints("kept\nalways\nonce", `until_true pgrep -f '^sleep 7654'; `+read)
		})
	})
}

func TestFailedStartIsExplainedAndTriedAgain(t *testing.T) {
	t.Parallel()
	u := newUser(t, 0)
	u.create()
	said := u.inside(`sudo mkdir -p /etc/docker; echo '{"no-such-option": 1}' | sudo tee /etc/docker/daemon.json >/dev/null; ! docker ps 2>&1`)
	if !strings.Contains(said, "Docker has not started") || !strings.Contains(said, "no-such-option") {
		t.Errorf("the client said %q, want the cause", said)
	}
	u.inside(`sudo rm /etc/docker/daemon.json; until_true docker ps`)
	u.inside(`sudo pkill -KILL -x containerd; gone() { ! pgrep -x dockerd; }; until_true gone; docker ps`)
}

func TestContainersAreUnderTheLimits(t *testing.T) {
	t.Parallel()
	u := newUser(t, 0)
	u.create("--memory", "400M", "--pids", "300", "--disk", "200M")
	u.inside(`small`)
	u.run("memory", func(u user) {
		u.prints("137", `fill() { docker run --rm --privileged --network none small perl -e 'vec($a, $_ << 20, 8) = 1 for 1 .. shift' $1; }; fill 20; fill 800 || echo $?`)
	})
	u.run("processes", func(u user) {
		u.prints("refused", `docker run --rm --privileged --network none small perl -e '
			for (1 .. 400) { $pid = fork; last unless defined $pid; unless ($pid) { sleep 600; exit } }
			kill 9, -1; 1 while wait > 0; print defined $pid ? "allowed" : "refused"'`)
	})
	u.run("disk, in a volume's file that has no name", func(u user) {
		_, err := u.try(`agentbox exec box -- docker run --network none -v data:/v small perl -e '
			open F, ">/v/f"; unlink "/v/f"; syswrite F, "x" x (1 << 20) for 1 .. 300; sleep 60'`)
		if err == nil || !strings.Contains(err.Error(), "of 200 MiB") {
			u.Errorf("got %v, want the sandbox stopped at its limit", err)
		}
	})
	u.run("disk, in a disposable sandbox", func(u user) {
		u.equal(u.host(`agentbox run shell . "$TOP/reference:ro" --rm --docker --yes --disk 100M -- bash -ec ". $TOP/reference/lib.sh; $1"`,
			`small; docker info -f '{{.Driver}}'
			docker run --network none small perl -e 'open F, ">/f"; for (1 .. 150) { syswrite F, "x" x (1 << 20) or last }; $e = $!; truncate F, 0; print $e'`),
			"overlay2\nNo space left on device")
	})
}

func TestRefusedWhereSysIsMasked(t *testing.T) {
	t.Parallel()
	_, err := newUser(t, 0).try(`unshare --mount sh -ec 'mount -t tmpfs mask /sys/kernel; agentbox run shell --rm --docker --yes -- true'`)
	if err == nil || !strings.Contains(err.Error(), "cannot have a /sys") || !strings.Contains(err.Error(), "hint: ") {
		t.Errorf("got %v, want a refusal with its remedy", err)
	}
}
