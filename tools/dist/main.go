// Dist builds the release files, for `make dist`. It runs in the module's root
// and needs only Go.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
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
		if p.os == "linux" {
			if made[name+".deb"], err = r.deb(p, files); err != nil {
				return err
			}
		}
	}
	return publish(out, made)
}

// publish replaces the release in dir, and adds its checksums.
func publish(dir string, made map[string][]byte) error {
	errs := []error{os.MkdirAll(dir, 0o755)}
	stale, _ := filepath.Glob(filepath.Join(dir, "agentbox_*"))
	for _, name := range stale {
		errs = append(errs, os.Remove(name))
	}
	var sums bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(made)) {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), made[name], 0o644))
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(made[name]), name)
		fmt.Println(filepath.Join(dir, name))
	}
	return errors.Join(append(errs, os.WriteFile(filepath.Join(dir, checksums), sums.Bytes(), 0o644))...)
}
