//go:build integration && linux

// Package docs runs the commands that the manual shows, and follows its links.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/testenv"
)

// A page is the README, a page of the manual, or a workflow.
type page struct{ path, text string }

func pages(t *testing.T) (all []page) {
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/ci/*.yml"} {
		paths, _ := filepath.Glob(filepath.Join(testenv.Root(), pattern))
		if len(paths) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		for _, path := range paths {
			all = append(all, page{path, string(must(os.ReadFile(path)))})
		}
	}
	return all
}

func (p page) name() string { return filepath.Base(p.path) }

var (
	fenced  = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	prompt  = regexp.MustCompile(`(?m)^ *\$ (.*\n)`)
	runStep = regexp.MustCompile(`(?m)^[ -]*run: (.*\n)`)
)

// script returns all that the page has its reader type, in order.
func (p page) script() string {
	var script strings.Builder
	add := func(line *regexp.Regexp, text string) {
		for _, match := range line.FindAllStringSubmatch(text, -1) {
			script.WriteString(match[1])
		}
	}
	if filepath.Ext(p.path) == ".yml" {
		add(runStep, p.text)
	}
	for _, block := range fenced.FindAllStringSubmatch(p.text, -1) {
		switch block[1] {
		case "sh", "bash", "shell":
			script.WriteString(block[2])
		case "console", "":
			add(prompt, block[2])
		}
	}
	return script.String()
}

// prose returns the page without its blocks of code.
func (p page) prose() string { return fenced.ReplaceAllString(p.text, "") }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
