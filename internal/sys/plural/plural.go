// Package plural writes a number with its English noun, for messages.
package plural

import (
	"strconv"
	"strings"
)

// Count returns n and the noun, which is made plural unless n is 1: "1 file",
// "2 sandboxes". It knows only the plurals that add "s" or "es".
func Count(n int, noun string) string {
	text := strconv.Itoa(n) + " " + noun
	if n == 1 {
		return text
	}
	for _, ending := range []string{"s", "x", "ch", "sh"} {
		if strings.HasSuffix(noun, ending) {
			return text + "es"
		}
	}
	return text + "s"
}
