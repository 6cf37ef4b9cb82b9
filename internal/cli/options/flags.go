// Package options has the flags that every sandbox takes, and opens the pool
// that they choose. It is the only part of the CLI that knows the providers.
package options

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
)

// Flags are those of every command that makes a sandbox.
type Flags struct {
	Provider string
	limits   agentbox.Limits
	lease    time.Duration
	env      []string
	network  agentbox.Network
}

// Add declares the flags.
func (f *Flags) Add(set *pflag.FlagSet) {
	AddProvider(set, &f.Provider)
	f.AddSettings(set)
}

// AddSettings declares the flags that can also change a sandbox.
func (f *Flags) AddSettings(set *pflag.FlagSet) {
	addLimits(set, &f.limits, &f.lease)
	set.StringArrayVarP(&f.env, "env", "e", nil, "set a variable, as `NAME=value`, or as NAME to pass on the host's")
	addNetwork(set, &f.network)
}

// AddProvider declares --provider alone.
func AddProvider(set *pflag.FlagSet, name *string) {
	set.StringVar(name, "provider", "", "where sandboxes run: `NAME` is "+strings.Join(Providers(), " or ")+" (default: the first that works)")
}

func addLimits(set *pflag.FlagSet, limits *agentbox.Limits, lease *time.Duration) {
	positive := func(name, usage string, parse func(string) (ok bool), example string) {
		set.Func(name, usage, func(text string) error {
			if !parse(strings.TrimSpace(text)) {
				return errors.New("want " + example)
			}
			return nil
		})
	}
	size := func(to *int64) func(string) bool {
		return func(text string) bool {
			if strings.HasSuffix(text, "i") { // as Kubernetes spells it
				text += "B"
			}
			n, err := units.RAMInBytes(text)
			*to = n
			return err == nil && n > 0
		}
	}
	positive("cpus", "limit the sandbox to `N` CPUs (default: all)", func(text string) (ok bool) {
		n, err := strconv.ParseFloat(text, 64)
		limits.CPUs = n
		return err == nil && n > 0
	}, "a positive number, such as 2 or 0.5")
	positive("memory", "limit its memory to `SIZE` (default: half the machine's)", size(&limits.Memory), "a size, such as 512m or 2g")
	positive("pids", "limit it to `N` processes and threads (default 4096)", func(text string) bool {
		n, err := strconv.Atoi(text)
		limits.Processes = n
		return err == nil && n > 0
	}, "a positive whole number")
	positive("disk", "limit the sandbox's own files, outside its writable folders, to `SIZE`", size(&limits.Disk), "a size, such as 512m or 2g")
	positive("lease", "end it after `DURATION`, even if it is busy (default: 1h after its last command)", func(text string) bool {
		d, err := time.ParseDuration(text)
		*lease = d
		return err == nil && d > 0
	}, "a length of time, such as 90s, 30m or 8h")
}

// defaults reads the variables, such as AGENTBOX_MEMORY, that replace the built-in defaults.
func defaults() (limits agentbox.Limits, lease time.Duration, err error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	addLimits(set, &limits, &lease)
	set.VisitAll(func(flag *pflag.Flag) {
		name := "AGENTBOX_" + strings.ToUpper(flag.Name)
		if value := os.Getenv(name); value != "" && err == nil {
			if err = flag.Value.Set(value); err != nil {
				err = fault.Inputf("%s=%q: %w", name, value, err)
			}
		}
	})
	return limits, lease, err
}

// Request returns what the flags ask for.
func (f *Flags) Request() (agentbox.Request, error) {
	request := agentbox.Request{Limits: f.limits, Duration: f.lease, Network: f.network}
	request.Network.Inherit = true
	_, lease, err := defaults()
	if err != nil {
		return request, err
	}
	if request.Duration == 0 {
		request.Duration = lease
	}
	return request, f.network.Check()
}

// Spec returns the sandbox that the flags ask for, with no kits and no folders.
func (f *Flags) Spec() (spec sandbox.Spec, err error) {
	if spec.Request, err = f.Request(); err != nil {
		return spec, err
	}
	spec.Env, err = f.Env()
	return spec, err
}

// FixedLease reports whether the user has named the lease's length, which is then not renewed.
func (f *Flags) FixedLease() bool { return f.lease > 0 }

// Env returns the -e variables as NAME=value.
func (f *Flags) Env() ([]string, error) { return ParseEnv(f.env) }

// ParseEnv completes each bare NAME with the host's value.
func ParseEnv(given []string) ([]string, error) {
	var env []string
	for _, variable := range given {
		name, value, found := strings.Cut(variable, "=")
		if name == "" || strings.ContainsAny(name, " \t\n") {
			return nil, fault.Inputf("-e %.40q: want NAME=value or NAME", name)
		}
		if !found {
			if value, found = os.LookupEnv(name); !found {
				return nil, fault.Hint(fault.Inputf("-e %s: the host has no such variable", name), fmt.Sprintf("give it a value: -e %s=VALUE", name))
			}
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}

// AddGlobFlags declares the flags that say which files of a folder a sandbox sees.
func AddGlobFlags(set *pflag.FlagSet, include, hide *[]string) {
	set.StringArrayVar(include, "include", nil, "show the files that match `GLOB` although git ignores them")
	set.StringArrayVar(hide, "hide", nil, "hide the files that match `GLOB` too")
}
