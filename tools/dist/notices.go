package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)`)

// notices returns the licences of the modules in a platform's programs, which must go with a binary.
func notices(p platform) ([]byte, error) {
	root, err := p.goTool("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	dirs := map[string]string{"Go": strings.TrimSpace(string(root))}
	for _, program := range programs {
		list, err := p.target(program).goTool("list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", "./cmd/"+program)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(list)) {
			if module, dir, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
				dirs[module] = dir
			}
		}
	}
	var text bytes.Buffer
	for _, module := range slices.Sorted(maps.Keys(dirs)) {
		entries, err := os.ReadDir(dirs[module])
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !noticeName.MatchString(e.Name()) })
		if len(entries) == 0 {
			fmt.Fprintf(os.Stderr, "warning: %s has no licence in %s\n", module, dirs[module])
		}
		for _, entry := range entries {
			content, err := os.ReadFile(filepath.Join(dirs[module], entry.Name()))
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&text, "==== %s: %s\n\n%s\n", module, entry.Name(), content)
		}
	}
	return text.Bytes(), nil
}
