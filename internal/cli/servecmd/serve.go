// Package servecmd has `agentbox serve`, and puts the server together from its parts.
package servecmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/replica"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// Commands returns `serve`.
func Commands(con *console.Console) []*cobra.Command {
	var path, provider string
	var given server.Config
	var verbose bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Lease sandboxes to programs and pull requests, over HTTP",
		Long: `Lease sandboxes to programs and pull requests, over HTTP. It needs no set-up: it listens on
loopback, keeps its records in SQLite, and takes its token from AGENTBOX_TOKEN or makes one.`,
		Example: `  agentbox serve
  agentbox serve --config server.yaml
  agentbox serve --listen :8780 --database postgres://agentbox@db/agentbox`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f, _, err := read(path)
			if err != nil {
				return err
			}
			if f.Listen, f.Advertise = cmp.Or(given.Listen, f.Listen), cmp.Or(given.Advertise, f.Advertise); provider != "" {
				f.Providers = []string{provider}
			}
			f.Database = cmp.Or(given.Database, os.Getenv("AGENTBOX_DATABASE"), f.Database)
			options := &slog.HandlerOptions{}
			if verbose {
				options.Level = slog.LevelDebug
			}
			log := slog.New(slog.NewJSONHandler(con.Err, options))
			if console.IsTerminal(con.Err) {
				log = slog.New(slog.NewTextHandler(con.Err, options))
			}
			return serve(cmd.Context(), con, f, log)
		},
	}
	cmd.PersistentFlags().StringVar(&path, "config", "", "read the settings from `FILE` (default server.yaml in agentbox's config folder, if it exists)")
	flags := cmd.Flags()
	flags.StringVar(&given.Listen, "listen", "", "listen on `ADDR` (default "+server.DefaultListen+")")
	flags.StringVar(&given.Database, "database", "", "keep the records at a PostgreSQL `URL` or in an SQLite file (or set AGENTBOX_DATABASE)")
	flags.StringVar(&given.Advertise, "advertise", "", "the `URL` at which other replicas reach this one")
	options.AddProvider(flags, &provider)
	flags.BoolVarP(&verbose, "verbose", "v", false, "also log the requests that only read")
	cmd.AddCommand(checkCommand(con, &path), tokenCommand(con))
	return []*cobra.Command{cmd}
}

// read returns the settings in the file at path or in the usual place, and the
// path, which is empty if there is no file.
func read(path string) (*file, string, error) {
	f := &file{}
	if path == "" {
		dirs, err := home.Find()
		if err != nil {
			return nil, "", err
		}
		path = filepath.Join(dirs.Config, "server.yaml")
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			return f, "", nil
		}
	}
	return f, path, fault.Input(yamlfile.Read(path, f))
}

// serve runs a replica until ctx ends. One that was taken for dead keeps nothing,
// and starts over as a new one at the same address.
func serve(ctx context.Context, con *console.Console, f *file, log *slog.Logger) error {
	for first := true; ctx.Err() == nil; first = false {
		s, err := server.Open(ctx, server.Options{
			Config: f.Config, Log: log, Redact: []string{strings.TrimSpace(os.Getenv(server.TokenVariable))},
			Provider: func(name string) (agentbox.Provider, error) { return options.Provider(ctx, con, name) },
		})
		if err == nil {
			if err = f.mount(ctx, s); err != nil {
				s.Close()
			}
		}
		switch {
		case err != nil && first:
			return err
		case err != nil:
			log.Error("cannot start over yet", "error", err)
			time.Sleep(time.Second)
			continue
		case first:
			fmt.Fprintln(con.Out, s.URL)
			if s.TokenFile != "" {
				log.Info("the API token is in a file", "file", s.TokenFile)
			}
			host, _, _ := net.SplitHostPort(cmp.Or(f.Listen, server.DefaultListen))
			bound, _ := url.Parse(s.URL)
			f.Listen = net.JoinHostPort(host, bound.Port())
		}
		if err := s.Serve(ctx); !errors.Is(err, replica.ErrDeclaredDead) {
			return err
		}
		log.Warn("the other replicas took this one for dead: starting over")
	}
	return nil
}
