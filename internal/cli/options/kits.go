package options

import (
	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// AddKitFlags declares the flags of every command that makes a sandbox from kits.
func AddKitFlags(set *pflag.FlagSet, c *workload.Choice) {
	AddKitFlag(set, c)
	AddKitArgFlags(set, c)
	set.BoolVarP(&c.Yes, "yes", "y", false, "grant what the kits ask for without asking")
}

// AddKitFlag declares --kit alone.
func AddKitFlag(set *pflag.FlagSet, c *workload.Choice) {
	set.StringArrayVar(&c.Kits, "kit", nil, "add the mixin `KIT`: a built-in name, a folder, a git URL or an OCI reference")
}

// AddMCPFlag declares --mcp.
func AddMCPFlag(set *pflag.FlagSet, c *workload.Choice) {
	set.StringArrayVar(&c.Servers, "mcp", nil, "run the MCP server `KIT` beside the sandbox, and give the agent its tools")
}

// AddKitArgFlags declares the flags that give values to args.
func AddKitArgFlags(set *pflag.FlagSet, c *workload.Choice) {
	set.StringArrayVar(&c.Args, "kit-arg", nil, "give a kit's arg a value, as `[KIT.]NAME=VALUE`")
	set.StringArrayVar(&c.ArgsFiles, "kit-args-file", nil, "read kit args from `FILE`, one NAME=VALUE a line")
}
