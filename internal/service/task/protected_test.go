package task

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestProtectionAgreesWithComparingSegments(t *testing.T) {
	name := rapid.StringMatching(`(a|A|ab|\.ci|\.CI|\.cid)(/(a|A|ab|\.ci|\.CI|\.cid)){0,2}`)
	rapid.Check(t, func(t *rapid.T) {
		file, more := name.Draw(t, "file"), name.Draw(t, "more")
		segments, listed := strings.Split(file, "/"), strings.Split(more, "/")
		steers, related := false, true
		for i, segment := range segments {
			steers = steers || strings.EqualFold(segment, ".ci")
			related = related && (i >= len(listed) || strings.EqualFold(segment, listed[i]))
		}
		written := rapid.StringMatching(`(\.?/)?`).Draw(t, "start") + more + rapid.StringMatching(`/?`).Draw(t, "end")
		if got := protected(file, []string{written}); got != (steers || related) {
			t.Fatalf("with %q, %q is protected: %v", written, file, got)
		}
	})
}
