package clone

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

// A hunk replaces the lines from start up to end.
type hunk struct {
	start, end int
	lines      []string
}

func splitLines(text []byte) []string { return slices.Collect(strings.Lines(string(text))) }

// hunks returns the changes that turn one text into another, in order.
func hunks(from, to []byte) (found []hunk) {
	target := splitLines(to)
	var (
		old, next int
		open      bool
	)
	patch := splitLines(diff.Diff("a", from, "b", to))
	for _, line := range patch[min(3, len(patch)):] {
		switch line[0] {
		case '@':
			var oldCount, nextCount int
			_, _ = fmt.Sscanf(line, "@@ -%d,%d +%d,%d", &old, &oldCount, &next, &nextCount)
			old, next, open = old-min(oldCount, 1), next-min(nextCount, 1), false
		case ' ':
			old, next, open = old+1, next+1, false
		case '-', '+':
			if !open {
				found, open = append(found, hunk{start: old, end: old}), true
			}
			if last := &found[len(found)-1]; line[0] == '-' {
				old++
				last.end = old
			} else {
				last.lines, next = append(last.lines, target[next]), next+1
			}
		}
	}
	return found
}

// overlaps reports whether two hunks of one text cannot both be made.
func (h hunk) overlaps(other hunk) bool {
	return h.start < other.end && other.start < h.end || h.start == other.start && h.end == other.end
}

// separate returns the committed text with only the agent's edits. users is the text with the
// user's uncommitted edits, and agents is what the agent made of that. Where the agent has
// replaced the user's lines, its own stand. It fails where it has edited some and left others.
func separate(committed, users, agents []byte) (_ []byte, ok bool) {
	set := func(lines []string) map[string]bool {
		trimmed := map[string]bool{}
		for _, line := range lines {
			trimmed[strings.TrimSpace(line)] = true
		}
		return trimmed
	}
	start, inCommit, inAgents := splitLines(users), set(splitLines(committed)), set(splitLines(agents))
	agentHunks := hunks(users, agents)
	all := slices.Clone(agentHunks)
	for _, undo := range hunks(users, committed) {
		// The hunks are in order, so only a few can touch this one.
		first, _ := slices.BinarySearchFunc(agentHunks, undo.start, func(h hunk, at int) int { return h.end - at })
		replaced := false
		for _, h := range agentHunks[first:] {
			if h.start > undo.end {
				break
			}
			restored := undo.start == undo.end && strings.Contains("\n"+strings.Join(h.lines, ""), "\n"+strings.Join(undo.lines, ""))
			replaced = replaced || restored || h.overlaps(undo)
		}
		if !replaced {
			all = append(all, undo)
			continue
		}
		for line := range set(start[undo.start:undo.end]) {
			if line != "" && !inCommit[line] && inAgents[line] {
				return nil, false
			}
		}
	}
	slices.SortStableFunc(all, func(a, b hunk) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var lines []string
	at := 0
	for _, h := range all {
		lines, at = append(append(lines, start[at:h.start]...), h.lines...), h.end
	}
	var text []byte
	for _, line := range append(lines, start[at:]...) {
		if len(text) > 0 && text[len(text)-1] != '\n' {
			text = append(text, '\n')
		}
		text = append(text, line...)
	}
	return text, true
}
