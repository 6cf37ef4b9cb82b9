package netcmd

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/mirrors"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
)

// forgeExtras are what the forges need besides the hosts that take their tokens.
const forgeExtras = `github.com:22 gitlab.com:22 bitbucket.org:22 codeberg.org:22
	codeload.github.com:443 objects.githubusercontent.com:443 release-assets.githubusercontent.com:443`

func initCommand(con *console.Console) *cobra.Command {
	return &cobra.Command{
		Use:   "init balanced|allow-all|deny-all",
		Short: "Start from a usual set of global rules",
		Long: `balanced adds rules for the model APIs, the forges, and the package mirrors that
this machine's apt, npm and Go use. allow-all adds '**'. deny-all removes every
global allow. The rules are ordinary ones, and denies always stay.`,
		Example:   "  agentbox policy init balanced",
		ValidArgs: []string{"balanced", "allow-all", "deny-all"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: withDirs(func(ctx context.Context, dirs home.Dirs, args []string) error {
			var texts []string
			switch args[0] {
			case "balanced":
				texts = balanced(ctx, con)
			case "allow-all":
				texts = []string{"**"}
			}
			rules, err := policy.ParseAll(policy.Allow, policy.Global, texts)
			if err != nil {
				return err
			}
			removed, err := editGlobal(ctx, con, dirs, rules, func(r policy.Rule) bool { return texts == nil && r.Effect == policy.Allow })
			if err == nil {
				report(con, "Removed", removed, "")
				report(con, "Added", rules, "")
			}
			return err
		}),
	}
}

func balanced(ctx context.Context, con *console.Console) []string {
	rules := strings.Fields(forgeExtras)
	for _, name := range secret.Services() {
		service, _ := secret.Service(name)
		for _, host := range service.Hosts {
			rules = append(rules, host.String()+":443")
		}
	}
	for _, tool := range []struct {
		name    string
		mirrors []*url.URL
	}{{"apt", mirrors.Apt(ctx)}, {"npm", []*url.URL{mirrors.NPM(ctx)}}, {"Go", goMirrors(ctx)}} {
		before := len(rules)
		for _, u := range tool.mirrors {
			if u != nil && (u.Scheme == "http" || u.Scheme == "https") {
				rules = append(rules, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])))
			}
		}
		if len(rules) == before {
			con.Notef("This machine's settings name no mirror for %s, so none is allowed.", tool.name)
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

// goMirrors returns the module proxies and the checksum database.
func goMirrors(ctx context.Context) (mirrors []*url.URL) {
	proxies, sums := os.Getenv("GOPROXY"), os.Getenv("GOSUMDB")
	ask := exec.CommandContext(ctx, "go", "env", "GOPROXY", "GOSUMDB")
	ask.Dir = "/" // a project's go.mod could call for another toolchain
	if out, err := ask.Output(); err == nil {
		proxies, sums, _ = strings.Cut(string(out), "\n")
	}
	addresses := strings.FieldsFunc(proxies, func(r rune) bool { return r == ',' || r == '|' })
	if words := strings.Fields(sums); len(words) > 0 { // NAME[+KEY] [URL]
		address, _, _ := strings.Cut(words[len(words)-1], "+")
		addresses = append(addresses, address)
	}
	for _, address := range addresses {
		if address = strings.TrimSpace(address); !strings.Contains(address, "://") && strings.Contains(address, ".") {
			address = "https://" + address
		}
		u, _ := url.Parse(address)
		mirrors = append(mirrors, u)
	}
	return mirrors
}
