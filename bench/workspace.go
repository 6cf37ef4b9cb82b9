//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/removeall"
)

// withRepository calls use with a large repository, and the number of its files.
func (b *bench) withRepository(use func(dir string, files int) error) error {
	files, dir := 50_000, b.dir+"/repository"
	if b.quick {
		files = 500
	}
	defer removeall.Tree(dir) //nolint:errcheck // all of b.dir goes in the end
	for i := range files {
		name := fmt.Sprintf("%s/module%d/package%d/file%d.go", dir, i/1000, i/20, i)
		text := strings.Repeat(fmt.Sprintf("// This is file %d of the repository.\n", i), 20+i%100)
		if err := writeFile(name, text); err != nil {
			return err
		}
	}
	// Git reads again the files that are no older than its index, so that is written a second later.
	if err := b.command("sh", "-ec", `cd "$0"; echo .env >.gitignore; echo KEY=1 >.env; git init -q; sleep 1; git add .
		git -c gc.auto=0 -c user.name=bench -c user.email=bench@localhost commit -qm all; git gc -q`, dir)(); err != nil {
		return err
	}
	unix.Sync()
	return use(dir, files)
}

func cloning(b *bench) error {
	settle := func(err error) error { unix.Sync(); return err }
	return b.withRepository(func(source string, files int) error {
		return b.compare(fmt.Sprintf("`create --clone` of %d files", files), 5, withinTimes(1),
			contender{
				do:    b.agentbox("create", "shell", source, "--clone", "--name", "clone"),
				after: func() error { return settle(b.agentbox("rm", "--force", "--purge", "clone")()) },
			},
			contender{
				name: "`git clone`", do: b.command("git", "clone", "--quiet", source, "clone"),
				after: func() error { return settle(os.RemoveAll(b.dir + "/work/clone")) },
			})
	})
}

func liveFolder(b *bench) error {
	return b.withRepository(func(dir string, files int) (err error) {
		status := b.command("git", "-C", dir, "status")
		run := b.agentbox("run", "shell", dir, "--rm", "--", "true")
		began := time.Now()
		if err := run(); err != nil {
			return err
		}
		fmt.Printf("| The first `run` on %d files, which copies them all to a checkpoint | %s | | | | |\n", files, milliseconds(time.Since(began)))
		// The run without a folder is subtracted, so what is left is all that the folder costs, at the end too.
		bare := b.command("sh", "-c", `cd /; exec "$0" run shell --rm -- true`, b.program)
		for _, row := range [][2]string{
			{fmt.Sprintf("A live folder of %d files adds to `run shell --rm -- true`", files), dir},
			{"The same read-only, which takes no checkpoint", dir + ":ro"},
		} {
			with := b.command("sh", "-c", `exec "$0" run shell "$1" --rm -- true`, b.program, row[1])
			if err := b.compareAdded(row[0], withinTimes(1.5), with, bare, status); err != nil {
				return err
			}
		}

		if err := b.agentbox("create", "shell", dir, "--name", "live")(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, b.agentbox("rm", "live")()) }()
		inside := b.agentbox("exec", "live", "git", "status")
		if err := b.compareAdded("`git status` inside adds to `exec true`", withinTimes(1.5), inside, b.agentbox("exec", "live", "true"), status); err != nil {
			return err
		}
		return b.compare("The host's `git status` after one inside", 15, withinTimes(1.1),
			contender{before: inside, do: status}, contender{name: "after its own", before: status, do: status})
	})
}

// compareAdded prints a row for how much longer with takes than without, beside the host's git status.
func (b *bench) compareAdded(figure string, want target, with, without, status func() error) error {
	all, err := b.sample(15, contender{do: with}, contender{do: without}, contender{do: status})
	if err != nil {
		return err
	}
	added := all[0].median() - all[1].median()
	result, met := want.judge(added, all[2].median())
	fmt.Printf("| %s | %s | `git status`: %v | %s | %s | %s |\n", figure, milliseconds(added), all[2], result, want.text, verdict(met))
	return nil
}
