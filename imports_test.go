package agentbox_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/agentbox/agentbox"

// In the patterns, ~ stands for the module.
var importRules = []struct {
	from, except, banned string
	indirectly           bool
	reason               string
}{
	{
		from: `~/cmd/agentbox-guest`, indirectly: true,
		banned: `~|~/provider/.*|~/internal/(cli|gateway|image|kit|policy|secret|cgroup|store|mesh)(/.*)?|net/http|crypto/tls|database/sql|.*(openai|anthropic|moby|k8s).*`,
		reason: "the guest starts with every sandbox, is copied to remote ones, and is not trusted",
	},
	{
		from: `~`, indirectly: true, banned: `~/provider/.*|~/internal/cli.*|.*(openai|anthropic|moby/moby/client|k8s\.io|sqlite).*`,
		reason: "the library names no vendor, and its users pay only for the provider that they choose",
	},
	{from: `~/action`, banned: `~.*|os|net|time`, reason: "the vocabulary is pure"},
	{from: `.*`, except: `~/provider/docker|~/internal/rig`, banned: `github.com/moby/moby/.*`, reason: "only an adapter imports its vendor's client"},
	{from: `.*`, except: `~/provider/kubernetes`, banned: `k8s\.io/.*`, reason: "only an adapter imports its vendor's client"},
	{from: `~/cmd/agentbox`, indirectly: true, banned: `k8s\.io/client-go/kubernetes.*`, reason: "the clientset slows every start"},
	{from: `.*`, except: `~/internal/agent/openai`, banned: `github.com/openai/.*`, reason: "only an adapter imports its vendor's client"},
	{from: `.*`, except: `~/internal/agent/anthropic`, banned: `github.com/anthropics/.*`, reason: "only an adapter imports its vendor's client"},
	{
		from: `~/internal/(agent|replay|suite|app|workload|workspace|kit)(/.*)?`, except: `.*test`, indirectly: true, banned: `~/provider/.*`,
		reason: "what is done in a sandbox is written once, above the stream",
	},
	{from: `~/internal/task(/.*)?`, indirectly: true, banned: `~/internal/forge/.+|~/provider/.*`, reason: "tasks see only the neutral contracts"},
	{
		from: `.*`, except: `~/internal/forge/connect`, banned: `~/internal/forge/(git(hub|lab|ea)|bitbucket.*)`,
		reason: "only the config's section makes adapters",
	},
	{
		from: `~|~/internal/(task|agent|workload|server)(/.*)?`, except: `.*test`, indirectly: true, banned: `~/internal/forge/.*`,
		reason: "a forge's payloads, URLs and credentials stay behind the types of internal/forge",
	},
	{from: `~/internal/forge`, banned: `~/.*`, reason: "the boundary knows neither of its sides"},
	{from: `~/cmd/.*`, indirectly: true, banned: `testing|~/internal/sandboxtest`, reason: "test helpers stay out of the programs"},
}

func TestImportRules(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	compile := func(pattern string) *regexp.Regexp {
		return regexp.MustCompile("^(" + strings.ReplaceAll(pattern, "~", regexp.QuoteMeta(module)) + ")$")
	}
	for _, rule := range importRules {
		from, except, banned, checked := compile(rule.from), compile(rule.except), compile(rule.banned), 0
		for line := range strings.Lines(string(out)) {
			fields := strings.Split(line, "|")
			pkg, imports := fields[0], fields[1]
			if !from.MatchString(pkg) || except.MatchString(pkg) {
				continue
			}
			if checked++; rule.indirectly {
				imports = fields[2]
			}
			for imported := range strings.FieldsSeq(imports) {
				if banned.MatchString(imported) {
					t.Errorf("%s imports %s, but %s", pkg, imported, rule.reason)
				}
			}
		}
		if checked == 0 {
			t.Errorf("no package matches %s", rule.from)
		}
	}
}
