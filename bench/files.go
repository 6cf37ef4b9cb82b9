//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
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
