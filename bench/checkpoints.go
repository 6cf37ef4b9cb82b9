//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"
)

// manyFiles writes 30,000 files of 2 KiB in 3,000 folders, about what a large npm install leaves.
const manyFiles = `for $d (1..3000) { $p = "pkg" . int($d / 10); mkdir $p; mkdir "$p/$d";
	for $f (1..10) { open F, ">$p/$d/$f.js" or die $!; print F "$d $f\n" . "x" x 2000; close F } }`

func checkpoints(b *bench) error {
	if err := b.agentbox("create", "shell", "--name", "origin")(); err != nil {
		return err
	}
	change := b.agentbox("exec", "origin", "sh", "-c", "date >>~/notes")
	create := contender{name: "`create`", do: b.agentbox("create", "shell", "--name", "made"), after: b.agentbox("rm", "--force", "made")}
	fork := contender{do: b.agentbox("fork", "origin", "copy"), after: b.agentbox("rm", "--force", "copy")}
	err := inOrder(
		change,
		func() error {
			return b.compare("`fork` of a sandbox with a few files of its own", 21, withinTimes(2), fork, create)
		},
		b.agentbox("exec", "origin", "sh", "-ec", `mkdir ~/node_modules; cd ~/node_modules; perl -e "$0"; sync -f .`, manyFiles),
		func() error {
			const want = 100 * time.Millisecond
			took, err := b.sample(21, contender{do: b.agentbox("checkpoint", "origin"), after: change})
			if err == nil {
				b.report("`checkpoint` after a small change, with 30,000 files of its own", fmt.Sprint(took[0]), "under "+milliseconds(want), took[0].median() < want)
			}
			return err
		},
		func() error { return b.compare("`fork` of that sandbox", 5, withinTimes(2), fork, create) },
	)
	remove := b.agentbox("rm", "--force", "origin")
	return errors.Join(err, remove())
}
