//go:build linux

package cgroup

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	unifiedMount = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	hybridMounts = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" +
		"31 30 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n" +
		"32 30 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
		"33 30 0:29 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n" +
		"34 30 0:30 / /sys/fs/cgroup/freezer rw - cgroup cgroup rw,freezer\n"
	hybridCgroups = "4:freezer:/\n3:memory:/a/b\n2:cpu,cpuacct:/c\n0::/d\n"
)

func TestCgroupsAreFoundWhereTheyAreMounted(t *testing.T) {
	none := map[string]string{}
	for name, c := range map[string]struct {
		cgroups, mounts string
		want            layout
	}{
		"v2": {"0::/user.slice/a:b.scope\n", unifiedMount, layout{none, "/sys/fs/cgroup/user.slice/a:b.scope", "/sys/fs/cgroup"}},
		"hybrid": {hybridCgroups, hybridMounts, layout{
			map[string]string{"cpu": "/sys/fs/cgroup/cpu,cpuacct/c", "memory": "/sys/fs/cgroup/memory/a/b"},
			"/sys/fs/cgroup/unified/d", "/sys/fs/cgroup/unified",
		}},
		"a container's subtree":    {"0::/docker/1/x\n", `1 0 0:1 /docker/1 /my\040groups rw - cgroup2 none rw`, layout{none, "/my groups/x", "/my groups"}},
		"another subtree":          {"0::/docker/12\n", "1 0 0:1 /docker/1 /c rw - cgroup2 none rw", layout{v1: none}},
		"outside of our namespace": {"0::/../x\n", unifiedMount, layout{v1: none}},
		"nothing mounted":          {"0::/\n", "", layout{v1: none}},
	} {
		if diff := cmp.Diff(c.want, parseLayout(c.cgroups, c.mounts), cmp.AllowUnexported(layout{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func staysInItsMount(t *testing.T, cgroup string) {
	t.Helper()
	if l := parseLayout("0::"+cgroup+"\n", unifiedMount); l.v2 != "" && !strings.HasPrefix(l.v2+"/", "/sys/fs/cgroup/") {
		t.Errorf("cgroup %q is located at %s", cgroup, l.v2)
	}
}

func TestNoCgroupIsLocatedOutsideItsMount(t *testing.T) {
	random, parts := rand.New(rand.NewPCG(1, 2)), []string{"/", "/", "..", ".", "a", ":", " ", "\n"}
	for range 2000 {
		var cgroup strings.Builder
		for range random.IntN(8) {
			cgroup.WriteString(parts[random.IntN(len(parts))])
		}
		staysInItsMount(t, cgroup.String())
	}
}

func FuzzParseLayout(f *testing.F) {
	f.Add(hybridCgroups, hybridMounts)
	f.Add("/a/../..", unifiedMount)
	f.Fuzz(func(t *testing.T, cgroups, mounts string) {
		parseLayout(cgroups, mounts)
		staysInItsMount(t, cgroups)
	})
}
