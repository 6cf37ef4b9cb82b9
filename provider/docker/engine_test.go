package docker

import (
	"errors"
	"testing"

	"github.com/moby/moby/api/types/system"

	"github.com/agentbox/agentbox"
)

func TestALimitIsEnforcedRefusedOrRecordedAsMissing(t *testing.T) {
	able := &engine{Info: system.Info{NCPU: 2, MemTotal: 8 << 30, CPUCfsQuota: true, MemoryLimit: true, PidsLimit: true}}
	unable := &engine{Info: system.Info{NCPU: 2, MemTotal: 8 << 30}}
	for name, limits := range map[string]agentbox.Limits{"cpus": {CPUs: 64}, "memory": {Memory: 1 << 30}, "processes": {Processes: 10}} {
		var made agentbox.Sandbox
		if _, err := able.limit(agentbox.Spec{Limits: limits}, &made); err != nil {
			t.Errorf("%s on an able engine: %v", name, err)
		}
		if _, err := unable.limit(agentbox.Spec{Limits: limits}, &made); !errors.Is(err, agentbox.ErrUnenforceable) {
			t.Errorf("%s asked for: %v", name, err)
		}
		if _, err := unable.limit(agentbox.Spec{Defaults: limits}, &made); err != nil || made.NotApplied[name] == nil || made.Limits != (agentbox.Limits{}) {
			t.Errorf("%s as a default: %+v, %v", name, made, err)
		}
	}
}

func TestAFolderIsMountedOnlyWhereTheEngineSeesIt(t *testing.T) {
	for host, local := range map[string]bool{"unix:///socket": true, "tcp://localhost:2375": true, "tcp://engine.example:2376": false} {
		can := (&provider{local: endpoint{host: host}.local()}).Capabilities()
		if can.ReadOnlyMounts != local || can.WritableMounts != local {
			t.Errorf("%s: %+v", host, can)
		}
	}
}
