package node_test

import (
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh/node"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

func FuzzFile(f *testing.F) {
	f.Add("labels: &l {team: ml}\nservices:\n- {type: mcp, name: a, command: [b], env: {C: d}, require_labels: *l}\n")
	f.Add(`{"version": "1", "services": [{"type": "http", "name": "a", "target_url": "http:\/\/a.test"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var file node.File
		err := yamlfile.Decode([]byte(text), &file)
		if err != nil && (fault.Status(err) != fault.StatusInput || !strings.HasPrefix(err.Error(), "line ") && !strings.HasPrefix(err.Error(), "is ")) {
			t.Errorf("got %q with status %d", err, fault.Status(err))
		}
		for _, s := range file.Services {
			if err == nil && (s.Name == "" || (len(s.Command) == 0) == (s.TargetURL == "")) {
				t.Errorf("accepted %+v", s)
			}
		}
	})
}
