//go:build integration

// Package services runs Debian's own servers in local sandboxes, with real and with emulated users.
package services

import (
	_ "embed"
	"flag"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

var all = flag.Bool("all", false, "run every case, each building its own layer")

//go:embed testdata/services.sh
var script string

var packages = []string{"mariadb-server", "nginx", "openssh-server", "postgresql", "redis-server"}

// usual are the cases that run without -all, and their services.
var usual = map[string][]string{
	"package/root/range":        packages,
	"package/unprivileged/none": packages,
	"apt/unprivileged/range":    {"postgresql"},
}

func TestStockServices(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "it needs root")
	}
	pool := testenv.Pool(t, agentbox.Config{})
	layersOf := func(t *testing.T, packages []string) []agentbox.Layer {
		image, err := pool.Prepare(t.Context(), agentbox.Image{Packages: packages})
		if err != nil {
			t.Fatal(err, agentbox.Hints(err))
		}
		return image.Layers
	}
	var mirrors []string
	for address := range strings.FieldsSeq(testenv.Sh(t, testenv.Acquire(t, pool, agentbox.Request{}).Runner(), "sed -n 's/^URIs://p' /etc/apt/sources.list.d/*.sources")) {
		mirror, err := url.Parse(address)
		if err != nil {
			t.Fatal(err)
		}
		mirrors = append(mirrors, mirror.Host)
	}
	for _, source := range []string{"apt", "package"} {
		for _, user := range []string{"root", "unprivileged"} {
			for _, ids := range []string{"range", "none"} {
				name := source + "/" + user + "/" + ids
				services := usual[name]
				if *all {
					services = packages
				} else if services == nil {
					continue
				}
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					var layers []agentbox.Layer
					if *all || source == "apt" {
						layers = layersOf(t, nil)
					} else if built := layersOf(t, packages); user != "root" {
						layers = built
					}
					h := newHost(t, user != "root", ids == "range", layers)
					if source == "apt" {
						h.create(ids == "range", "--allow", mirrors)
						h.agentbox(t, append([]string{"exec", "box", "sh", "-ec", aptScript, "install"}, services...)...)
					} else {
						h.create(ids == "range", "--package", packages)
					}
					h.each("first", services)
					h.agentbox(t, "stop", "box")
					h.each("second", services)
				})
			}
		}
	}
}

const aptScript = `sudo apt-get update --error-on=any; sudo DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"`

// create makes the sandbox, with a flag for each of values.
func (h *host) create(realUsers bool, flag string, values []string) {
	args := []string{"create", "shell", "--name", "box", "--env", "USERS=emulated"}
	if realUsers {
		args[len(args)-1] = "USERS=real"
	}
	for _, value := range slices.Compact(slices.Clone(values)) {
		args = append(args, flag, value)
	}
	h.agentbox(h.T, args...)
	h.Cleanup(func() { h.agentbox(h.T, "rm", "--force", "box") })
	if lines := h.agentbox(h.T, "exec", "box", "grep", "-c", ".", "/proc/self/uid_map"); (lines != "1\n") != realUsers {
		h.Fatalf("the sandbox has %s ranges of ids", lines)
	}
}

// each runs a step of the script for each service.
func (h *host) each(step string, services []string) {
	for _, service := range services {
		h.Run(step+"-"+service, func(t *testing.T) {
			h.agentbox(t, "exec", "--timeout", "3m", "box", "bash", "-c", script, "services.sh", step, service)
		})
	}
}
