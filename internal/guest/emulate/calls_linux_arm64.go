package emulate

import "github.com/agentbox/agentbox/internal/guest/seccomp"

// The calls that only older architectures have.
var oldCalls []seccomp.Match

func (*Emulator) oldCall(*seccomp.Call) seccomp.Reply { return proceed }
