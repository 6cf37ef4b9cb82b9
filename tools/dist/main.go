// Dist builds the release files, for `make dist`. It runs in the repository's root
// and needs only Go. It is a module of its own, so that what nfpm depends on
// stays out of the library's go.mod.
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const checksums = "SHA256SUMS"

func main() {
	out := flag.String("out", "dist", "the folder to fill")
	version := flag.String("version", "", "the version, such as v1.2.3 (default: what Go makes of git's tags)")
	flag.Parse()
	if err := run(*out, *version, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(out, version string, names []string) error {
	platforms, err := parsePlatforms(names)
	if err != nil {
		return err
	}
	r, err := newRelease(version)
	if err != nil {
		return err
	}
	made := map[string][]byte{}
	for _, p := range platforms {
		files, err := r.files(p)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("agentbox_%s_%s_%s", r.version[1:], p.os, p.arch)
		if made[name+".tar.gz"], err = r.archive(name, p, files); err != nil {
			return err
		}
		if p.os != "linux" {
			continue
		}
		if made[name+".deb"], err = r.deb(p, files); err != nil {
			return fmt.Errorf("make %s.deb: %w", name, err)
		}
		if made[name+".rpm"], err = r.rpm(p, files); err != nil {
			return fmt.Errorf("make %s.rpm: %w", name, err)
		}
	}
	return publish(out, made)
}

// publish replaces the release in dir, and adds its checksums.
func publish(dir string, made map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	stale, _ := filepath.Glob(filepath.Join(dir, "agentbox_*"))
	for _, name := range stale {
		if err := os.Remove(name); err != nil {
			return err
		}
	}
	var sums bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(made)) {
		if err := os.WriteFile(filepath.Join(dir, name), made[name], 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(made[name]), name)
		fmt.Println(filepath.Join(dir, name))
	}
	return os.WriteFile(filepath.Join(dir, checksums), sums.Bytes(), 0o644)
}
