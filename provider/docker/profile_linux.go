package docker

import (
	"encoding/json"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// extendProfile lets the virtual clock turn off random addresses. With disguise,
// it also lets the guest make the user namespace that shows an agent with root's
// uid as an ordinary user; the guest's own filter still refuses those two calls to
// the workload. Podman's default and an operator's own profile stay as they are.
func (e *engine) extendProfile(host *container.HostConfig, disguise bool) {
	const newUser, noRandomAddresses = 0x10000000, 0x40000
	if disguise {
		host.CapAdd = append(host.CapAdd, "SETFCAP") // the kernel's price for mapping uid 0
	}
	if !e.has("name=seccomp,profile=builtin") && !e.has("name=seccomp,profile=default") || e.podman() {
		return
	}
	profile := seccomp.DefaultProfile()
	allow := func(call string, argument uint, value uint64) {
		profile.Syscalls = append(profile.Syscalls, &seccomp.Syscall{LinuxSyscall: specs.LinuxSyscall{
			Names: []string{call}, Action: specs.ActAllow,
			Args: []specs.LinuxSeccompArg{{Index: argument, Value: value, Op: specs.OpEqualTo}},
		}})
	}
	allow("personality", 0, noRandomAddresses)
	if disguise {
		allow("unshare", 0, newUser)
		allow("setns", 1, newUser)
	}
	text, _ := json.Marshal(profile) // of plain data
	host.SecurityOpt = append(host.SecurityOpt, "seccomp="+string(text))
}

func (e *engine) podman() bool { return e.InitBinary == "" }
