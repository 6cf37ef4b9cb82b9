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
	"github.com/agentbox/agentbox/internal/image"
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
		Long: `balanced adds rules for the model APIs, the forges, the image's apt mirror, the
usual container registries, and the packages of npm, Go, Python, Rust, Maven,
Gradle, Ruby and Yarn, with this machine's mirrors of them. allow-all adds '**'.
deny-all removes every global allow. The rules are ordinary ones, and denies
always stay.`,
		Example:   "  agentbox policy init balanced",
		ValidArgs: []string{"balanced", "allow-all", "deny-all"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: withDirs(func(ctx context.Context, dirs home.Dirs, args []string) error {
			var texts []string
			switch args[0] {
			case "balanced":
				texts = balanced(ctx, con, dirs)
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

func balanced(ctx context.Context, con *console.Console, dirs home.Dirs) []string {
	rules := strings.Fields(forgeExtras)
	for _, name := range secret.Services() {
		service, _ := secret.Service(name)
		for _, host := range service.Hosts {
			rules = append(rules, host.String()+":443")
		}
	}
	rules = append(rules, rulesFor(slices.Concat(mirrors.Public(), mirrors.Configured()))...)
	store := image.NewStore(dirs.Images, nil)
	defer store.Close()
	archives, err := store.Mirrors(ctx)
	if err != nil {
		con.Notef("The image's apt mirror is not known, so it is not allowed: %v", err)
	}
	rules = append(rules, rulesFor(archives)...)
	for _, tool := range []struct {
		name    string
		mirrors []*url.URL
	}{{"npm", []*url.URL{mirrors.NPM(ctx)}}, {"Go", goMirrors(ctx)}} {
		own := rulesFor(tool.mirrors)
		if rules = append(rules, own...); len(own) == 0 {
			con.Notef("This machine's settings name no mirror for %s, so none is allowed.", tool.name)
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

// rulesFor leaves out what is not HTTP, and what no rule can name, such as a variable that is yet to be expanded.
func rulesFor(urls []*url.URL) (rules []string) {
	for _, u := range urls {
		if u == nil || u.Scheme != "http" && u.Scheme != "https" {
			continue
		}
		rule := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
		if _, err := policy.ParsePattern(rule); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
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
