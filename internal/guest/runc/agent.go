//go:build linux

package runc

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// The agent's files are root's to a container, where 1000 is a stranger. So a container that runs as
// 1000 and may write in a folder of the sandbox gets the agent's view, in which the two ids are swapped.
// What its image has for 1000 then seems to be root's, so it also gets root's rights over files.

const (
	// AgentView is where Docker's mounts have a user namespace with the agent's view.
	AgentView = "/run/docker/agent-view"
	// AgentRole is the argument with which the guest's program calls [AsAgent].
	AgentRole = "as-agent"

	agentID = json.Number("1000")
	marker  = "agent-view" // in the bundle of a container that has it
)

// giveAgentView changes a container that needs it.
func giveAgentView(bundle string) error {
	return edit(filepath.Join(bundle, "config.json"), func(config object) error {
		process, _ := config["process"].(object)
		linux, _ := config["linux"].(object)
		namespaces, _ := linux["namespaces"].([]any)
		mounts, _ := config["mounts"].([]any)
		// From inside that user namespace, no other container's namespaces can be entered.
		if !runsAsAgent(process) || !slices.ContainsFunc(mounts, writesInSandbox) || linux == nil || slices.ContainsFunc(namespaces, isShared) {
			return nil
		}
		linux["namespaces"] = append(namespaces, object{"type": "user", "path": AgentView})
		config["mounts"] = append(mounts, object{"destination": guestconfig.Program, "type": "bind", "source": guestconfig.Program, "options": []string{"bind", "ro"}})
		keepRights(process)
		return os.WriteFile(filepath.Join(bundle, marker), nil, 0o600)
	})
}

// joinAgentView changes a process of `docker exec` or a health check, if its container has been changed.
func joinAgentView(name, bundle string) error {
	if _, err := os.Stat(filepath.Join(bundle, marker)); err != nil {
		return nil
	}
	return edit(name, func(process object) error {
		if runsAsAgent(process) {
			keepRights(process)
		}
		return nil
	})
}

func runsAsAgent(process object) bool {
	user, _ := process["user"].(object)
	return user["uid"] == agentID
}

func isShared(namespace any) bool {
	fields, _ := namespace.(object)
	path, _ := fields["path"].(string)
	return path != "" || fields["type"] == "user"
}

func writesInSandbox(mount any) bool {
	fields, _ := mount.(object)
	source, _ := fields["source"].(string)
	options, _ := fields["options"].([]any)
	return fields["type"] == "bind" && !strings.HasPrefix(source, "/var/lib/docker/") && !slices.Contains(options, "ro") && !slices.Contains(options, "rro")
}

// keepRights gives a process the agent's group and root's rights over files, and has [AsAgent] start it.
func keepRights(process object) {
	user := process["user"].(object)
	groups, _ := user["additionalGids"].([]any)
	if gid, ok := user["gid"].(json.Number); ok && !slices.Contains(groups, any(gid)) {
		user["additionalGids"] = append(groups, gid)
	}
	user["gid"] = wire.AgentID

	sets, ok := process["capabilities"].(object)
	if !ok {
		sets = object{}
		process["capabilities"] = sets
	}
	rights := []any{"CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETPCAP"}
	for _, name := range []string{"bounding", "permitted", "effective", "inheritable", "ambient"} {
		set, _ := sets[name].([]any)
		sets[name] = append(set, rights...)
	}
	args, _ := process["args"].([]any)
	process["args"] = append([]any{guestconfig.Program, AgentRole}, args...)
}

// AsAgent runs a container's program, and returns only if that fails, with the status that a
// shell would. First it has the kernel count the process's rights in access(2) too, which
// otherwise ignores those of any user but root.
func AsAgent(args []string) int {
	const noSetuidFixup = 1 << 2 // SECBIT_NO_SETUID_FIXUP
	runtime.LockOSThread()       // the bit and the capabilities are this thread's
	err := unix.Prctl(unix.PR_SET_SECUREBITS, noSetuidFixup, 0, 0, 0)
	if err == nil {
		err = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_LOWER, unix.CAP_SETPCAP, 0, 0)
	}
	if err != nil || len(args) == 0 {
		fmt.Fprintln(os.Stderr, "keep the agent's rights over files:", err)
		return 126
	}
	path, err := exec.LookPath(args[0])
	if path == "" {
		fmt.Fprintln(os.Stderr, err)
		return 127
	}
	fmt.Fprintf(os.Stderr, "exec: %q: %v\n", args[0], unix.Exec(path, args, os.Environ()))
	return 126
}
