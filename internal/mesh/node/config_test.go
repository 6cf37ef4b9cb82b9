package node_test

import (
	"fmt"
	"testing"

	"github.com/agentbox/agentbox/internal/mesh/node"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

func TestMistakesInAConfigAreNamedByLineAndField(t *testing.T) {
	const start = "version: v1alpha1\nlabels: {zone: 1}\nservices:\n  - {type: mcp, name: a, command: [run], env: {PORT: 80}}\n  - "
	for service, want := range map[string]string{
		"{type: inference, name: a, target_url: 'https://localhost/v1', require_labels: {team: ml}}": "<nil>",

		"{type: mcp, name: a, command: [run]}":                          "line 5: services[1].name: mcp://a is listed twice",
		"{name: b, command: [run]}":                                     "line 5: services[1].type: type",
		"{type: mcp, name: a b, command: [run]}":                        "services[1].name: service name",
		"{type: mcp, name: b}":                                          "services[1]: give either command or target_url",
		"{type: mcp, name: b, command: run fast}":                       "services[1].command: expected a list",
		"{type: http, name: b, command: [run]}":                         "only an mcp service can be a command",
		"{type: mcp, name: b, target_url: localhost:80}":                "services[1].target_url: expected an http://",
		"{type: mcp, name: b, command: [run], require_labels: [a=b]}":   "services[1].require_labels: expected keys with values",
		"{type: mcp, name: b, command: [run], require_labels: {/: b}}":  "services[1].require_labels: label",
		"{type: mcp, name: b, command: [run], require_labels: }":        "line 5: services[1].require_labels: has no value",
		"{type: mcp, name: b, command: [run], required_labels: {a: b}}": "services[1].required_labels: unknown field",

		"{type: mcp, name: b, command: [run], pass_env: [PATH]}":           "<nil>",
		"{type: mcp, name: b, command: [run], pass_env: [PATH, NO_SUCH]}":  `line 5: services[1].pass_env[1]: "NO_SUCH" is not set`,
		"{type: mcp, name: b, command: [run], pass_env: [KEY=value]}":      "services[1].pass_env[0]: expected only a name",
		"{type: mcp, name: b, command: [run], pass_env: [A], env: {A: b}}": `"A" is in env too`,
		"{type: mcp, name: b, command: [run], env: {A=b: c}}":              "services[1].env: a variable needs a name",
		"{type: mcp, name: b, target_url: 'http://a', pass_env: [PATH]}":   "services[1].pass_env: this goes with command",
	} {
		contains(t, fmt.Sprint(yamlfile.Decode([]byte(start+service), new(node.File))), want)
	}
}
