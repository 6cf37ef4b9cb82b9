package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

// maxPackageList bounds a sandbox's answer to which packages it has.
const maxPackageList = 4 << 20

// A Shell runs a script in a sandbox, as [Sandbox.Run] does.
type Shell func(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error

const (
	dpkg = "export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin\n"
	// dropWork cleans up after an install. The logs are the user's, and stay.
	dropWork = "\ncd /\nrm -rf /var/cache/agentbox-build"
)

// ChangePackages installs and removes packages in a running sandbox that was made
// of layers. The host fetches them, so the sandbox needs no network.
//
// A layer would not do for a sandbox that has files of its own: once it has run
// apt, its copy of dpkg's database hides the image's.
//
// Nothing is removed that another package needs. If the install fails, the packages
// that it added are removed again; those that it upgraded stay so.
func (s *Store) ChangePackages(ctx context.Context, layers []Layer, run Shell, install, remove []string) (err error) {
	if install, err = checkPackages(install); err != nil {
		return err
	}
	if remove, err = checkPackages(remove); err != nil {
		return err
	}
	removal := " --remove " + strings.Join(remove, " ")
	if len(remove) > 0 {
		if err := run(ctx, dpkg+"dpkg --dry-run"+removal, nil, io.Discard); err != nil {
			return fault.Input(fmt.Errorf("remove packages: %w", err))
		}
	}
	if len(install) > 0 {
		if err := s.installLive(ctx, layers, run, install); err != nil {
			return fmt.Errorf("install packages: %w", err)
		}
	}
	if len(remove) > 0 {
		if err := run(ctx, dpkg+"dpkg"+removal, nil, io.Discard); err != nil {
			return fmt.Errorf("remove packages: %w", err)
		}
	}
	return nil
}

func (s *Store) installLive(ctx context.Context, layers []Layer, run Shell, names []string) error {
	defer s.progress("", 0, 0)
	b := &builder{store: s}
	defer b.close()
	if _, err := b.examine(ctx, layers); err != nil {
		return err
	}
	if err := b.index.Check(names); err != nil {
		return err
	}
	before, err := packagesIn(ctx, run)
	if err != nil {
		return err
	}
	if err = b.install(ctx, run, "packages", names, before, whole, dropWork); err != nil {
		// Independent: takeBack undoes the failed install.
		return errors.Join(err, takeBack(context.WithoutCancel(ctx), run, before))
	}
	return nil
}

// takeBack purges the packages that are not among those from before, and leaves dpkg in order.
func takeBack(ctx context.Context, run Shell, before []string) error {
	now, err := packagesIn(ctx, run)
	if err != nil {
		return err
	}
	script := dpkg + dropWork + "\n"
	if added := slices.DeleteFunc(now, func(name string) bool { return slices.Contains(before, name) }); len(added) > 0 {
		script += "dpkg --purge --force-remove-reinstreq " + strings.Join(added, " ") + " && dpkg --configure --pending"
	}
	return run(ctx, script, nil, io.Discard)
}

// packagesIn lists the packages that dpkg knows in a sandbox. The answer is not trusted.
func packagesIn(ctx context.Context, run Shell) ([]string, error) {
	var list strings.Builder
	if err := run(ctx, dpkg+`dpkg-query -W -f '${Package}\n'`, nil, capture.AtMost(&list, maxPackageList)); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(strings.Fields(list.String()), func(name string) bool { return !isName(name) }), nil
}
