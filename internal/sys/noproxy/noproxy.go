// Package noproxy joins lists of the hosts that are reached without a proxy. Each
// who sets NO_PROXY names their own hosts, so a later list must not replace an earlier one.
package noproxy

import (
	"slices"
	"strings"
)

// Is reports whether variable, as NAME=value, is such a list.
func Is(variable string) bool {
	return strings.HasPrefix(variable, "NO_PROXY=") || strings.HasPrefix(variable, "no_proxy=")
}

// Join returns NO_PROXY and no_proxy, each with all the hosts that either has
// in env. It returns nil if env has neither.
func Join(env []string) []string {
	if !slices.ContainsFunc(env, Is) {
		return nil
	}
	var hosts []string
	seen := map[string]bool{}
	for _, variable := range env {
		if !Is(variable) {
			continue
		}
		for host := range strings.FieldsFuncSeq(variable[len("NO_PROXY="):], func(r rune) bool { return r == ',' || r == ' ' }) {
			if !seen[host] {
				hosts, seen[host] = append(hosts, host), true
			}
		}
	}
	list := strings.Join(hosts, ",")
	if seen["*"] { // curl knows it only by itself
		list = "*"
	}
	return []string{"NO_PROXY=" + list, "no_proxy=" + list}
}
