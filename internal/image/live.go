package image

import (
	"context"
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
	dpkg = `export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin
work=/var/cache/agentbox-build
`
	// notePackages prints the packages that there are, and notes them for takeBack.
	notePackages = dpkg + `mkdir -p $work && dpkg-query -W -f '${Package}\n' >$work/before && cat $work/before`
	// dropWork cleans up after an install. The logs are the user's, and stay.
	dropWork = "\ncd /\nrm -rf $work"
	// takeBack purges the packages that an unfinished install has added, and leaves dpkg in order.
	takeBack = `
if [ -s $work/before ]; then
	added=$(find $work -name '*.deb' -exec dpkg-deb -f {} Package \; | grep -vxFf $work/before)
	[ -z "$added" ] || dpkg --purge --force-remove-reinstreq $added || exit
	dpkg --configure --pending || exit
fi`
	// repair is takeBack for an install that was killed, unless the user has put dpkg in order since.
	repair = dpkg + `if [ -n "$(dpkg --audit; ls /var/lib/dpkg/updates)" ]; then` + takeBack + "\nfi" + dropWork
)

// ChangePackages installs and removes packages in a running sandbox that was made
// of layers. The host fetches them, so the sandbox needs no network.
//
// A layer would not do for a sandbox that has files of its own: once it has run
// apt, its copy of dpkg's database hides the image's.
//
// Nothing is removed that another package needs. If the install fails, the packages
// that it added are removed again, at the latest by the next call. Those that it
// upgraded stay so. writing is called before each step that changes the packages.
func (s *Store) ChangePackages(ctx context.Context, layers []Layer, run Shell, writing func() error, install, remove []string) (err error) {
	if install, err = checkPackages(install); err != nil {
		return err
	}
	if remove, err = checkPackages(remove); err != nil {
		return err
	}
	if err := run(ctx, repair, nil, io.Discard); err != nil {
		return fmt.Errorf("undo an install that was cut short: %w", err)
	}
	removal := " --remove " + strings.Join(remove, " ")
	if len(remove) > 0 {
		if err := run(ctx, dpkg+"dpkg --dry-run"+removal, nil, io.Discard); err != nil {
			return fault.Input(fmt.Errorf("remove packages: %w", err))
		}
	}
	if len(install) > 0 {
		if err := s.installLive(ctx, layers, run, writing, install); err != nil {
			return fmt.Errorf("install packages: %w", err)
		}
	}
	if len(remove) > 0 {
		if err := writing(); err != nil {
			return err
		}
		if err := run(ctx, dpkg+"dpkg"+removal, nil, io.Discard); err != nil {
			return fmt.Errorf("remove packages: %w", err)
		}
	}
	return nil
}

func (s *Store) installLive(ctx context.Context, layers []Layer, run Shell, writing func() error, names []string) error {
	defer s.progress("", 0, 0)
	b := &builder{store: s, writing: writing}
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
		_ = run(context.WithoutCancel(ctx), dpkg+takeBack+dropWork, nil, io.Discard) // or else the next call does it
	}
	return err
}

// packagesIn lists the packages that dpkg knows in a sandbox. The answer is not trusted.
func packagesIn(ctx context.Context, run Shell) ([]string, error) {
	var list strings.Builder
	if err := run(ctx, notePackages, nil, capture.AtMost(&list, maxPackageList)); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(strings.Fields(list.String()), func(name string) bool { return !isName(name) }), nil
}
