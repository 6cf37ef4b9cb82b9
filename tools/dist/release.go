package main

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"time"
)

var (
	programs    = []string{"agentbox", "agentbox-guest", "agentbox-node"}
	completions = map[string]string{
		"bash": "share/bash-completion/completions/agentbox",
		"fish": "share/fish/vendor_completions.d/agentbox.fish",
		"zsh":  zshCompletion,
	}
	versionPattern = regexp.MustCompile(`^v\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?$`)
)

const (
	docs          = "share/doc/agentbox/"
	zshCompletion = "share/zsh/site-functions/_agentbox"
)

// A release is what all platforms share.
type release struct {
	version string
	given   string    // the version, if it is not Go's own stamp
	time    time.Time // of the commit, so that building it again gives the same bytes
	common  tree
}

// newRelease builds agentbox for this machine, which knows its version and its completions.
func newRelease(version string) (*release, error) {
	if version != "" && !versionPattern.MatchString(version) {
		return nil, fmt.Errorf("%q is not a version such as v1.2.3 or v1.2.3-rc.1", version)
	}
	native, err := platform{runtime.GOOS, runtime.GOARCH}.build("agentbox", version)
	if err != nil {
		return nil, err
	}
	info, err := buildinfo.ReadFile(native)
	if err != nil {
		return nil, err
	}
	r := &release{version: cmp.Or(version, info.Main.Version), given: version, time: time.Now(), common: tree{}}
	if !versionPattern.MatchString(r.version) {
		return nil, errors.New("outside a git checkout, name the version: make dist VERSION=v1.2.3")
	}
	for _, setting := range info.Settings {
		if committed, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
			r.time = committed
		}
	}
	for shell, name := range completions {
		script, err := output(exec.Command(native, "completion", shell))
		if err != nil {
			return nil, err
		}
		r.common[name] = file{script, 0o644}
	}
	return r, r.common.read(docs+"LICENSE", "LICENSE", 0o644)
}

// files returns what a platform installs, below a prefix such as /usr.
func (r *release) files(p platform) (tree, error) {
	fmt.Fprintf(os.Stderr, "Building %s for %s/%s...\n", r.version, p.os, p.arch)
	files := r.common.under("")
	for _, program := range programs {
		path, err := p.target(program).build(program, r.given)
		if err != nil {
			return nil, err
		}
		if err := files.read("bin/"+program, path, 0o755); err != nil {
			return nil, err
		}
	}
	text, err := notices(p)
	files[docs+"NOTICES"] = file{text, 0o644}
	return files, err
}

// archive returns the tar.gz, whose one folder has this name.
func (r *release) archive(name string, p platform, files tree) ([]byte, error) {
	files = files.under(name)
	if p.os == "linux" {
		if err := files.read(name+"/share/agentbox/apparmor/agentbox", "deploy/apparmor/agentbox", 0o644); err != nil {
			return nil, err
		}
	}
	return files.pack(r.time)
}
