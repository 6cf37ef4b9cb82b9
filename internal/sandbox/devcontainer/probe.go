package devcontainer

import (
	"path/filepath"
	"slices"
	"strings"
)

// probeScript prints the environment, and then that of the account's shell, apart from whatever else that prints.
const probeScript = `
while IFS=: read -r name _ _ _ _ _ shell; do [ "$name" != "$1" ] || break; done </etc/passwd
[ -x "$shell" ] || shell=/bin/sh
cat /proc/self/environ
exec "$shell" "$2" 'printf %s ` + probeMark + `; cat /proc/self/environ; printf %s ` + probeMark + `'`

const probeMark = "--agentbox-environment--"

// ProbeCommand returns the command, for the remote user, whose output [Container.Probed] reads. It is nil if there is to be none.
func (c *Container) ProbeCommand() []string {
	if c.Probe == "" {
		return nil
	}
	return []string{"/bin/sh", "-c", probeScript, "probe", c.User(), c.Probe}
}

// Probed returns the variables that the remote user's profile and rc files set.
func (c *Container) Probed(output string) (env []string) {
	parts := strings.Split(output, probeMark)
	if len(parts) != 3 {
		return nil
	}
	before := strings.Split(parts[0], "\x00")
	before = before[:len(before)-1] // what the shell printed as it started
	for variable := range strings.SplitSeq(parts[1], "\x00") {
		name, value, _ := strings.Cut(variable, "=")
		switch {
		case name == "" || name == variable || slices.Contains(before, variable):
		case name == "PATH":
			old, _ := getenv(before, name)
			env = append(env, "PATH="+mergePath(old, value))
		case !slices.Contains(c.Fixed, name) && !slices.Contains([]string{"_", "PWD", "OLDPWD", "SHLVL", "PS1", "HOME", "USER", "LOGNAME"}, name):
			env = append(env, variable)
		}
	}
	return env
}

// mergePath adds a shell's folders to the image's, which /etc/profile often drops.
// Those that the shell has before all of the image's stay in front.
func mergePath(image, shell string) string {
	known := filepath.SplitList(image)
	var front, back []string
	inFront := true
	for _, dir := range filepath.SplitList(shell) {
		switch {
		case slices.Contains(known, dir):
			inFront = false
		case dir == "" || slices.Contains(front, dir) || slices.Contains(back, dir):
		case inFront:
			front = append(front, dir)
		default:
			back = append(back, dir)
		}
	}
	return strings.Join(slices.Concat(front, known, back), ":")
}
