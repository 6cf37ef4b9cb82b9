package meshcmd

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/control"
	"github.com/agentbox/agentbox/internal/mesh/node"
)

func serveCommand(con *console.Console) *cobra.Command {
	var config control.Config
	var listen string
	cmd := &cobra.Command{
		Use:   "serve --host NAME",
		Short: "Run the control plane",
		Long: `Run the control plane. Unless told otherwise it is its own certificate authority, and its
tokens carry the authority's fingerprint. It allows nothing until a policy is applied.`,
		Example: `  agentbox mesh serve --host mesh.example.com
  agentbox mesh serve --host mesh.test --host localhost --listen 127.0.0.1:8443
  agentbox mesh serve --host mesh.example.com --acme`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := completeConfig(&config); err != nil {
				return err
			}
			config.Log = node.NewLog(con.Err)
			if config.TLS.BehindProxy && !cmd.Flags().Changed("listen") {
				listen = "127.0.0.1:8080"
			}
			server, err := control.Open(cmd.Context(), config)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, server.Close()) }()
			listener, err := net.Listen("tcp", listen)
			if err != nil {
				return fault.Hint(fault.Input(err), "choose an address with --listen, such as :8443, and give nodes HOST:PORT")
			}
			config.Log.Info("serving the mesh", "listen", listener.Addr().String(), "hosts", config.Hosts, "dir", config.Dir)
			return server.Serve(cmd.Context(), listener)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Hosts, "host", nil, "a `NAME` or address by which nodes reach it (required; repeats)")
	flags.StringVar(&listen, "listen", ":443", "listen on `ADDR`; behind a proxy the default is 127.0.0.1:8080")
	flags.StringVar(&config.Dir, "data-dir", "", "keep its database and keys in `DIR` (default mesh, in agentbox's state folder)")
	flags.StringVar(&config.Database, "database", "", "share the PostgreSQL at `URL` with other replicas (or set AGENTBOX_DATABASE)")
	flags.StringVar(&config.PeerListen, "peer-listen", "", "the `ADDR` at which other replicas reach this one (default a port on loopback)")
	flags.StringVar(&config.TLS.CertFile, "tls-cert", "", "serve the certificate chain in `FILE`")
	flags.StringVar(&config.TLS.KeyFile, "tls-key", "", "with the key in `FILE`")
	flags.BoolVar(&config.TLS.ACME, "acme", false, "get certificates by ACME, agreeing to the authority's terms")
	flags.StringVar(&config.TLS.ACMEEmail, "acme-email", "", "the ACME account's contact `ADDRESS`")
	flags.StringVar(&config.TLS.ACMEDirectory, "acme-directory", "", "the ACME directory's `URL` (default Let's Encrypt)")
	flags.BoolVar(&config.TLS.BehindProxy, "behind-proxy", false, "serve plain HTTP to a reverse proxy that ends TLS")
	flags.DurationVar(&config.Retention, "audit-retention", control.DefaultRetention, "keep audit entries for this long")
	flags.Int64Var(&config.MaxEntries, "audit-max-entries", control.DefaultMaxEntries, "and keep at most `N`")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsMutuallyExclusive("tls-cert", "acme", "behind-proxy")
	cmd.MarkFlagsOneRequired("host", "behind-proxy")
	return cmd
}

// completeConfig checks the values from the flags, and fills in the rest.
func completeConfig(config *control.Config) (err error) {
	for i, host := range config.Hosts {
		if net.ParseIP(host) != nil {
			continue
		}
		address, err := mesh.ParseAddress(host)
		if config.Hosts[i] = (&url.URL{Host: address}).Hostname(); err != nil || config.Hosts[i] != address {
			return fault.Hint(fault.Inputf("--host %q is not a name or an address", host), "a port goes in --listen")
		}
	}
	config.Database = cmp.Or(config.Database, os.Getenv("AGENTBOX_DATABASE"))
	switch {
	case config.PeerListen != "" && config.Database == "":
		return fault.Inputf("--peer-listen goes with --database")
	case config.Retention < time.Second || config.MaxEntries < 1:
		return fault.Inputf("--audit-retention and --audit-max-entries must be above zero")
	case !config.TLS.ACME && config.TLS.ACMEEmail+config.TLS.ACMEDirectory != "":
		return fault.Inputf("--acme-email and --acme-directory go with --acme")
	}
	config.Dir, err = dataDir(config.Dir)
	return err
}

func nodeCommand(con *console.Console) *cobra.Command {
	var options node.Options
	cmd := &cobra.Command{
		Use:   "node --data-dir DIR",
		Short: "Run a node, to publish the services beside it or to call others",
		Example: `  agentbox mesh node --control-plane mesh.example.com --token-file token --data-dir node --config services.yaml
  agentbox mesh node --data-dir node --config services.yaml    # once it is enrolled`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// agentbox-node runs the same code, and needs much less memory when idle.
			if program, err := home.Program("agentbox-node"); err == nil && runtime.GOOS == "linux" {
				argv := []string{program, "run"}
				cmd.Flags().Visit(func(f *pflag.Flag) { argv = append(argv, "--"+f.Name+"="+f.Value.String()) })
				return syscall.Exec(program, argv, os.Environ())
			}
			return options.Run(cmd.Context(), con.Err)
		},
	}
	options.Bind(cmd.Flags())
	return cmd
}
