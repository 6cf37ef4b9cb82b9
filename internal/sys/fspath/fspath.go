// Package fspath answers small questions about clean paths of this machine.
package fspath

import (
	"io/fs"
	"os"
	"slices"
	"strings"
)

// Within reports whether path is dir or lies below it. Nothing is within "".
func Within(dir, path string) bool {
	return dir != "" && strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/' || dir == "/")
}

// Below is Within, but false for dir itself.
func Below(dir, path string) bool { return len(path) > len(dir) && Within(dir, path) }

// WithinAny reports whether path is within one of dirs.
func WithinAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(dir, path) })
}

// Relative returns the rest of a path that is within dir: "" for dir itself.
func Relative(dir, path string) string { return strings.TrimPrefix(strings.TrimPrefix(path, dir), "/") }

// Missing is the Kind of a path at which there is nothing, or nothing that can be looked at.
const Missing = fs.ModeIrregular

// Kind returns the type of the file at path, without following a link there. That is 0 for a regular one.
func Kind(path string) fs.FileMode {
	info, err := os.Lstat(path)
	if err != nil {
		return Missing
	}
	return info.Mode().Type()
}
