//go:build integration

package docker_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/provider/docker"
)

func TestUsersAreRealInAContainer(t *testing.T) {
	useDocker(t)
	p := pool(t, docker.Config{})
	for owner, seen := range map[int]int{0: 1000, 1000: 1000, 1234: 1234} {
		dir := t.TempDir()
		if err := os.Chown(dir, owner, owner); err != nil {
			t.Fatal(err)
		}
		lease := testenv.Acquire(t, p, agentbox.Request{Mounts: []agentbox.Mount{{Source: dir, Target: agentbox.DefaultDir, Access: agentbox.ReadWrite}}})
		r := lease.Runner()
		testenv.Sh(t, r, "sudo useradd -m -u 701 db; sudo chmod 700 /home/db")
		prints(t, r.At(".", "db"), "701 /home/db refused", "id -u; echo $HOME; touch /etc/new || sudo true || echo refused")
		prints(t, r, "db refused", "su db -c 'id -un'; ls /home/db || echo refused")
		prints(t, r, fmt.Sprint(seen, seen), `sudo mkdir /opt/x; sudo chown 1000:1000 /opt/x; touch /opt/x/y
			su agent -c 'rm /opt/x/y; id -u'; sudo setpriv --reuid 1000 id -u`)
		prints(t, r.At("/", agentbox.Root), "143 refused", `mkfifo -m 666 /tmp/up
			setpriv --reuid db perl -e 'open F, ">/tmp/up"; close F; sleep' & cat /tmp/up
			start-stop-daemon --stop --exec /usr/bin/perl; wait $! || echo $?
			setpriv --reuid 65533 true || kill -0 1 || echo refused`)
		if _, err := r.At(".", "65533").Output(t.Context(), "true"); err == nil {
			t.Error("a command ran with the guest's uid")
		}
		release(t, lease)
	}
}
