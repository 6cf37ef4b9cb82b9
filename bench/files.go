//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/removeall"
)

func copying(b *bench) (err error) {
	const size = 1 << 30
	file, err := os.Create(b.dir + "/work/large")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	for block, written := bytes.Repeat([]byte("agentbox"), 1<<17), 0; written < size && err == nil; written += len(block) {
		_, err = file.Write(block)
	}
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := b.agentbox("create", "shell", "--name", "copy")(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.agentbox("rm", "copy")(), os.RemoveAll(b.dir+"/work/back")) }()
	pid := supervisorOf("copy")
	for _, way := range [][3]string{{"into", "large", "copy:/tmp/large"}, {"out of", "copy:/tmp/large", "back"}} {
		unix.Sync()
		began := time.Now()
		if err := b.agentbox("cp", way[1], way[2])(); err != nil {
			return err
		}
		rate := size / 1e6 / time.Since(began).Seconds()
		b.report("`cp` of 1 GiB "+way[0]+" a sandbox",
			fmt.Sprintf("%.0f MB/s; the supervisor peaks at %d MiB", rate, procField(pid, "status", "VmHWM:")>>10), "300 MB/s, in constant memory", rate >= 300)
	}
	return nil
}

func cloning(b *bench) error {
	files, source := 50_000, b.dir+"/repository"
	if b.quick {
		files = 500
	}
	defer removeall.Tree(source) //nolint:errcheck // all of b.dir goes in the end
	for i := range files {
		name := fmt.Sprintf("%s/module%d/package%d/file%d.go", source, i/1000, i/20, i)
		text := strings.Repeat(fmt.Sprintf("// This is file %d of the repository.\n", i), 20+i%100)
		if err := writeFile(name, text); err != nil {
			return err
		}
	}
	if err := b.command("sh", "-ec", `cd "$0"; git init -q; git add .
		git -c gc.auto=0 -c user.name=bench -c user.email=bench@localhost commit -qm all; git gc -q`, source)(); err != nil {
		return err
	}
	settle := func(err error) error { unix.Sync(); return err }
	return b.compare(fmt.Sprintf("`create --clone` of %d files", files), 5, withinTimes(1),
		contender{
			do:    b.agentbox("create", "shell", source, "--clone", "--name", "clone"),
			after: func() error { return settle(b.agentbox("rm", "--force", "clone")()) },
		},
		contender{
			name: "`git clone`", do: b.command("git", "clone", "--quiet", source, "clone"),
			after: func() error { return settle(os.RemoveAll(b.dir + "/work/clone")) },
		})
}
