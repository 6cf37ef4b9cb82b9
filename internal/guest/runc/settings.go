//go:build linux

package runc

import (
	"encoding/json"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// resources are those that Docker's --ulimit can name.
var resources = map[string]int{
	"RLIMIT_CORE": unix.RLIMIT_CORE, "RLIMIT_CPU": unix.RLIMIT_CPU, "RLIMIT_DATA": unix.RLIMIT_DATA, "RLIMIT_FSIZE": unix.RLIMIT_FSIZE,
	"RLIMIT_LOCKS": unix.RLIMIT_LOCKS, "RLIMIT_MEMLOCK": unix.RLIMIT_MEMLOCK, "RLIMIT_MSGQUEUE": unix.RLIMIT_MSGQUEUE,
	"RLIMIT_NICE": unix.RLIMIT_NICE, "RLIMIT_NOFILE": unix.RLIMIT_NOFILE, "RLIMIT_NPROC": unix.RLIMIT_NPROC, "RLIMIT_RTPRIO": unix.RLIMIT_RTPRIO,
	"RLIMIT_RTTIME": unix.RLIMIT_RTTIME, "RLIMIT_SIGPENDING": unix.RLIMIT_SIGPENDING, "RLIMIT_STACK": unix.RLIMIT_STACK,
}

// fitSettings changes those that Compose files often have, and that would keep a container from starting here.
func fitSettings(bundle string) error {
	return edit(filepath.Join(bundle, "config.json"), func(config object) error {
		linux, _ := config["linux"].(object)
		sysctls, _ := linux["sysctl"].(object)
		delete(sysctls, "kernel.domainname") // that part of /proc is read-only, and /etc/hosts has the name too
		process, _ := config["process"].(object)
		return lowerLimits(process)
	})
}

// lowerLimits brings a process's limits down to the sandbox's hard ones, which only the host's root can raise.
func lowerLimits(process object) error {
	limits, _ := process["rlimits"].([]any)
	for _, entry := range limits {
		limit, _ := entry.(object)
		name, _ := limit["type"].(string)
		resource, known := resources[name]
		if !known {
			continue
		}
		var own unix.Rlimit
		if err := unix.Getrlimit(resource, &own); err != nil {
			return err
		}
		for _, half := range []string{"soft", "hard"} {
			number, _ := limit[half].(json.Number)
			if asked, _ := strconv.ParseUint(string(number), 10, 64); asked > own.Max {
				limit[half] = own.Max
			}
		}
	}
	return nil
}
