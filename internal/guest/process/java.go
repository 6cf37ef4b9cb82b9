package process

import (
	"slices"
	"strings"
)

const javaVariable = "JAVA_TOOL_OPTIONS="

// SetJavaOptions gives later commands options for the JVM. They go before any that the
// image, a kit or the user sets, which therefore stay and have the last word.
func (t *Table) SetJavaOptions(options string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.javaOptions = options
}

// withJavaOptions adds options to a command's variables.
func withJavaOptions(env []string, options string) []string {
	i := slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, javaVariable) })
	switch {
	case options == "":
	case i < 0:
		env = append(env, javaVariable+options)
	case !strings.Contains(env[i], options): // sudo passes on what its caller had
		env[i] = javaVariable + options + " " + env[i][len(javaVariable):]
	}
	return env
}
