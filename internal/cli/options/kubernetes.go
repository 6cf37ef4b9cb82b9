package options

import (
	"os"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/provider/kubernetes"
)

func openKubernetes(con *console.Console) (_ agentbox.Provider, err error) {
	const prefix = "AGENTBOX_KUBERNETES_"
	get := func(name string) string { return strings.TrimSpace(os.Getenv(prefix + name)) }
	config := kubernetes.Config{
		Registry: get("REGISTRY"), PullSecret: get("PULL_SECRET"), Context: get("CONTEXT"), Namespace: get("NAMESPACE"),
		RuntimeClass: get("RUNTIME_CLASS"), Progress: con.Progress,
	}
	for name, field := range map[string]*time.Duration{"LIFETIME": &config.Lifetime, "PATIENCE": &config.Patience} {
		if text := get(name); text != "" {
			if *field, err = time.ParseDuration(text); err != nil || *field <= 0 {
				return nil, fault.Inputf("%s%s is %q: want a duration such as 90s or 12h", prefix, name, text)
			}
		}
	}
	return kubernetes.New(config)
}
