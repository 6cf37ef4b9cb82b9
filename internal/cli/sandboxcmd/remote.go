package sandboxcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox"
)

// A server is the URL of an `agentbox serve`, or "" for this machine. A sandbox
// there is a lease, with its name, if it has one, in its metadata.
type server string

func (s *server) addFlag(set *pflag.FlagSet) {
	set.StringVar((*string)(s), "server", "", "use the `URL` of agentbox serve, with AGENTBOX_TOKEN (default $AGENTBOX_SERVER)")
	*s = server(os.Getenv("AGENTBOX_SERVER"))
}

func (s server) use(do func(*client.Client) error) error {
	c, err := client.New(client.Config{URL: string(s)})
	if err != nil {
		return err
	}
	defer c.Close()
	return do(c)
}

// reach calls use with the named sandbox, here or on the server, and with a
// function that says whether its lease is to be renewed for a person.
func (s server) reach(ctx context.Context, con *console.Console, name string, stay sandbox.Stay, use func(*agentbox.Lease, func() bool) error) error {
	if s == "" {
		kept, err := options.Kept(ctx, con, name)
		if err != nil {
			return err
		}
		session, err := kept.Connect(ctx, stay)
		if err != nil {
			return err
		}
		defer session.Close()
		return use(session.Lease, func() bool { return session.Renews })
	}
	return s.use(func(c *client.Client) error {
		records, err := c.List(ctx)
		if err != nil {
			return err
		}
		record, err := named(records, name)
		if err != nil {
			return err
		}
		lease, err := c.Open(ctx, record.ID)
		if err != nil {
			return err
		}
		return use(lease, func() bool { return record.Metadata["lease"] != "fixed" })
	})
}

func named(records []client.Record, name string) (client.Record, error) {
	found := slices.DeleteFunc(slices.Clone(records), func(r client.Record) bool { return r.ID != name && r.Metadata["name"] != name })
	switch {
	case len(found) == 0 || name == "":
		return client.Record{}, fault.Hint(fault.Inputf("%.80q: %w", name, client.ErrNoLease), "`agentbox ls` lists those on the server")
	case len(found) > 1:
		return client.Record{}, fault.Hint(fault.Inputf("%d leases are named %s", len(found), name), "name it by the ID that `agentbox ls` shows")
	}
	return found[0], nil
}

// lease takes a lease on the server for the user's flags, and calls use with it.
// It is released afterwards, unless keep is set and all went well.
func (o *sandboxFlags) lease(ctx context.Context, common *options.Flags, args []string, keep bool, use func(*agentbox.Lease) error) error {
	const here = "--server= runs it on this machine"
	switch {
	case args[0] != "shell" || len(o.choice.Kits) > 0:
		return fault.Hint(fault.Inputf("on a server the only workload is shell, without kits"), here)
	case len(args) > 1 || o.clone:
		return fault.Hint(fault.Inputf("a server cannot see this machine's folders"), "create the sandbox and use `agentbox cp`; "+here)
	}
	request, err := common.Request()
	env, envErr := common.Env()
	if err = cmp.Or(err, envErr); err == nil && o.name != "" {
		err = home.CheckName(o.name)
	}
	if err != nil {
		return err
	}
	request.Image, request.Network.Inherit = o.image, false
	order := client.Order{Request: request, Provider: common.Provider, Metadata: map[string]string{}}
	if common.FixedLease() {
		order.Metadata["lease"] = "fixed"
	}
	return o.server.use(func(c *client.Client) error {
		if o.name != "" {
			order.Metadata["name"] = o.name
			if records, err := c.List(ctx); err != nil {
				return err
			} else if _, err := named(records, o.name); !errors.Is(err, client.ErrNoLease) {
				return fault.Hint(fault.Inputf("there is already a sandbox named %s", o.name), "choose another --name")
			}
		}
		record, err := c.Create(ctx, order)
		if err != nil {
			return err
		}
		lease, err := c.Open(ctx, record.ID)
		if err == nil && len(env) > 0 {
			err = lease.Runner().Setenv(ctx, env...)
		}
		if err == nil {
			err = use(lease)
		}
		if err == nil && keep {
			return nil
		}
		if failed := c.Release(context.WithoutCancel(ctx), record.ID); failed != nil && !errors.Is(failed, client.ErrNoLease) {
			return errors.Join(failed, err)
		}
		return err
	})
}

func (r *Run) onServer(ctx context.Context, con *console.Console, common *options.Flags, named, args []string) error {
	if !r.remove && named[0] == "shell" {
		return fault.Hint(fault.Inputf("a server keeps no stopped sandbox"), "add --rm, or use `agentbox create` and `agentbox exec`")
	}
	if len(args) == 0 {
		args = []string{"bash"}
	}
	return r.lease(ctx, common, named, false, func(lease *agentbox.Lease) error {
		a := attachment{con: con, lease: lease, input: true, renew: !common.FixedLease(), began: time.Now()}
		a.terminal = console.IsTerminal(con.In) && console.IsTerminal(con.Out)
		return a.run(ctx, agentbox.Command{Args: args})
	})
}

func (s server) list(ctx context.Context, con *console.Console, asJSON, quiet bool) error {
	return s.use(func(c *client.Client) error {
		records, err := c.List(ctx)
		if err != nil {
			return err
		} else if asJSON {
			return con.JSON(records)
		}
		var rows [][]string
		for _, r := range records {
			row := []string{r.ID, r.Metadata["name"], fmt.Sprintf("%s, %s left", r.State, timeLeft(r.Deadline)), r.Provider, r.Token}
			if quiet {
				row = row[:1]
			}
			rows = append(rows, row)
		}
		if !quiet {
			rows = slices.Insert(rows, 0, []string{"ID", "NAME", "STATUS", "PROVIDER", "TOKEN"})
		}
		return con.Table(rows)
	})
}

// release ends the named leases. There is no --all, which for an admin would be everyone's.
func (s server) release(ctx context.Context, con *console.Console, names []string) error {
	if len(names) == 0 {
		return fault.Hint(fault.Inputf("on a server, name the sandboxes"), "`agentbox ls -q` lists them")
	}
	return s.use(func(c *client.Client) (errs error) {
		records, err := c.List(ctx)
		if err != nil {
			return err
		}
		for _, name := range names {
			record, err := named(records, name)
			if err == nil {
				err = c.Release(ctx, record.ID)
			}
			if errors.Is(err, client.ErrNoLease) {
				con.Notef("There is no sandbox named %s.", name)
			} else {
				errs = errors.Join(errs, err)
			}
		}
		return errs
	})
}
