package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const versionVariable = "github.com/agentbox/agentbox/internal/cli.release"

type platform struct{ os, arch string }

func parsePlatforms(names []string) (platforms []platform, err error) {
	known := []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no platform %q: want some of %s", name, strings.Join(known, " "))
		}
		system, arch, _ := strings.Cut(name, "/")
		platforms = append(platforms, platform{system, arch})
	}
	if len(platforms) == 0 {
		return nil, errors.New("name a platform, such as linux/amd64")
	}
	return platforms, nil
}

// target returns where a program of this platform's release runs: two of them do so in sandboxes.
func (p platform) target(program string) platform {
	if program != "agentbox" {
		p.os = "linux"
	}
	return p
}

// build returns the path of a static program. An empty version leaves the stamp to Go.
func (p platform) build(program, version string) (string, error) {
	path := filepath.Join(".build", "dist", p.os+"_"+p.arch, program)
	_, err := p.goTool("build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w -X "+versionVariable+"="+version, "-o", path, "./cmd/"+program)
	return path, err
}

func (p platform) goTool(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	return output(cmd)
}

func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", cmd, err)
	}
	return out, nil
}
