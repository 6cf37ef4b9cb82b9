package account

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/wire"
)

var sample = Files{
	Passwd: "root:x:0:0::/root:/bin/ash\nbroken\nnode:x:1000:1000::/home/node:/bin/bash\ndb:x:70:71:Data,,,:/var/db:\nhuge:x:70000:1::/:\n",
	Group:  "db:x:71:db\nssl:x:9:other,db\ndocker:x:8:agent\nhuge:x:70000:db\n:::\n",
}

func TestLookup(t *testing.T) {
	for user, want := range map[string]string{
		"":       "{agent 1000 1000 [8] /home/agent /bin/sh}",
		"1000":   "{agent 1000 1000 [8] /home/agent /bin/sh}",
		"node":   "{node 1000 1000 [8] /home/node /bin/bash}",
		"0":      "{root 0 0 [] /root /bin/ash}",
		"db":     "{db 70 71 [9] /var/db /bin/sh}",
		"70:ssl": "{db 70 9 [] /var/db /bin/sh}",
		"5":      "{ 5 0 [] / /bin/sh}",
		"5:6":    "{ 5 6 [] / /bin/sh}",
		"x":      `bad user "x": the sandbox's /etc/passwd has no such name`,
		"-1":     `bad user "-1": the sandbox's /etc/passwd has no such name`,
		"db:x":   `bad user: the sandbox's /etc/group has no group "x"`,
		"huge":   `bad user "huge": its id 70000 is above 65535, the highest in a sandbox`,
	} {
		a, err := sample.Lookup(user)
		got := fmt.Sprint(a)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", user, got, want)
		}
	}
}

// checkAnyFiles checks that no files can hide root or the agent, or give an id that a sandbox lacks.
func checkAnyFiles(t *testing.T, passwd, group, user string) {
	f := Files{passwd, group}
	for _, want := range []Account{Agent(), Root()} {
		if a, err := f.Lookup(want.Name); err != nil || a.UID != want.UID || a.GID != want.GID || a.Home != want.Home {
			t.Errorf("%q: %s is %v, %v", f, want.Name, a, err)
		}
	}
	a, err := f.Lookup(user)
	for _, id := range append(a.Groups, a.UID, a.GID) {
		if id < 0 || id > MaxID || err != nil && !errors.Is(err, wire.ErrUser) {
			t.Errorf("%q: %q is %v, %v", f, user, a, err)
		}
	}
}

func TestAnyFilesAreSafe(t *testing.T) {
	r, words := rand.New(rand.NewPCG(1, 2)), []string{"root", "agent", "db", "0", "1000", "70000", "-1", "", "db,agent"}
	line := func(fields int) string {
		parts := make([]string, fields)
		for i := range parts {
			parts[i] = words[r.IntN(len(words))]
		}
		return strings.Join(parts, ":")
	}
	for range 3000 {
		checkAnyFiles(t, line(7)+"\n"+line(6+r.IntN(3)), line(4)+"\n"+line(3+r.IntN(3)), line(1+r.IntN(2)))
	}
}

func FuzzLookup(f *testing.F) {
	f.Add(sample.Passwd, sample.Group, "db:ssl")
	f.Fuzz(checkAnyFiles)
}
