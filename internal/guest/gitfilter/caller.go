//go:build linux

package gitfilter

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// parentArguments returns the command line of the git that started the filter, or nil.
func parentArguments() []string {
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", os.Getppid()))
	if err != nil {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}

// storesFiles reports whether a git command line stores what the filter gives it, rather than
// only comparing it. The protocol does not say. A wrong "no" stores [filtertable.Changed].
func storesFiles(args []string) bool {
	if len(args) > 0 {
		args = args[1:]
	}
	for len(args) > 1 && strings.HasPrefix(args[0], "-") {
		if slices.Contains([]string{"-c", "-C", "--git-dir", "--work-tree", "--namespace", "--config-env"}, args[0]) {
			args = args[1:]
		}
		args = args[1:]
	}
	if len(args) == 0 {
		return true
	}
	switch command, args := args[0], args[1:]; command {
	case "add", "stage", "hash-object":
		return true
	case "update-index":
		return !slices.Contains(args, "--refresh") && !slices.Contains(args, "--really-refresh")
	case "commit":
		return commitAdds(args)
	}
	return false
}

// commitAdds reports whether `git commit` with args takes files from the working tree.
func commitAdds(args []string) bool {
	takesValue := strings.Fields("--message --file --author --date --reuse-message --reedit-message --fixup --squash --template --cleanup --trailer")
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains(takesValue, arg):
			i++
		case arg == "--all" || arg == "--patch" || arg == "--interactive" || strings.HasPrefix(arg, "--pathspec-from-file") || !strings.HasPrefix(arg, "-"):
			return true
		case !strings.HasPrefix(arg, "--"):
			// Short options may be joined, and the rest of the word after some is their value.
			switches := arg
			if at := strings.IndexAny(arg, "mFCctSu"); at >= 0 {
				if switches = arg[:at]; at == len(arg)-1 && !strings.ContainsAny(arg[at:], "Su") {
					i++
				}
			}
			if strings.ContainsAny(switches, "ap") {
				return true
			}
		}
	}
	return false
}
