package replay

import (
	"image"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
)

// A calibration masks the whole line of text that a clock is on, since its other digits will
// change tomorrow. But the same line may have an "answer": text that an input changed, such as
// a score. This file keeps the answers out of the mask.

// slideReach is how far, in pixels, a clock's changing width may push an answer sideways.
const slideReach = 96

// learnAnswers records what differs from the run's first frame, on the lines of f where
// something varies. Those places are then compared in every frame.
func (m *masker) learnAnswers(first, f *frame, t *tally) {
	if m.answers == nil {
		m.answers = imagediff.NewMask(f.expected.Rect)
	}
	lines := imagediff.NewMask(f.expected.Rect)
	_, _, varying := m.varying(f, t)
	for _, c := range varying.Clusters(nearby) {
		if line := imagediff.Line(f.expected, c.Bounds); !onlyMoved(line, first, f, varying) {
			lines.Fill(line)
		}
	}
	m.answers.Add(imagediff.Diff(first.expected, f.expected, 0).Keep(lines))
}

// onlyMoved reports whether the first frame has the same line higher up or lower down, apart
// from the words that vary. That happens to a footer below a growing list.
func onlyMoved(line image.Rectangle, first, f *frame, varying *imagediff.Mask) bool {
	words := slices.DeleteFunc(slices.Concat(imagediff.Words(f.expected, line)...), varying.Touches)
	for dy := -line.Min.Y; len(words) > 1 && dy < f.expected.Rect.Max.Y-line.Min.Y; dy++ {
		differs := func(word image.Rectangle) bool {
			return !imagediff.Alike(f.expected, first.expected, word, image.Pt(0, dy))
		}
		if dy != 0 && !slices.ContainsFunc(words, differs) {
			return true
		}
	}
	return false
}

// exemptAnswers returns the parts of the masked lines that must still be compared, and the
// areas among them that may be shifted sideways.
func (m *masker) exemptAnswers(lines []image.Rectangle, f *frame, t *tally, varying *imagediff.Mask) (exempt *imagediff.Mask, sliding []Area) {
	exempt = imagediff.NewMask(f.expected.Rect)
	if m.answers == nil || !slices.ContainsFunc(lines, m.answers.Touches) {
		return exempt, nil
	}
	replays := t.pictures()
	for _, line := range lines {
		fixed, pushed := m.answersOn(line, f, varying, replays)
		exempt.Fill(fixed...).Fill(pushed...)
		for _, area := range pushed {
			if !slices.ContainsFunc(sliding, func(a Area) bool { return a.rect == area }) {
				sliding = append(sliding, Area{rect: area})
			}
		}
	}
	return exempt, sliding
}

// A word describes one word of a masked line.
type word struct {
	varies bool
	// shifts has how far to the right it was in each replay, or is nil if it never moved.
	shifts []int
}

// answersOn returns the answers within a masked area: those that stay in place, and those that
// varying text beside them pushes along the line.
func (m *masker) answersOn(area image.Rectangle, f *frame, varying *imagediff.Mask, replays []*image.RGBA) (fixed, sliding []image.Rectangle) {
	for _, line := range imagediff.Words(f.expected, area) {
		words := make([]word, len(line))
		for i := range line {
			words[i] = readWord(padded(line, i, i), f, varying, replays)
		}
		for start, end := 0, 0; start < len(words); start = end {
			for end < len(words) && words[end].varies == words[start].varies && slices.Equal(words[end].shifts, words[start].shifts) {
				end++
			}
			first, last := -1, -1
			for i := start; i < end; i++ {
				if !words[i].varies && m.answers.Touches(line[i]) {
					if last = i; first < 0 {
						first = i
					}
				}
			}
			switch {
			case first < 0:
			case words[first].shifts == nil:
				fixed = append(fixed, padded(line, first, last))
			default: // include its label, so that the same number elsewhere on the line does not match
				sliding = append(sliding, padded(line, max(first-1, start), last))
			}
		}
	}
	return fixed, sliding
}

func readWord(place image.Rectangle, f *frame, varying *imagediff.Mask, replays []*image.RGBA) word {
	var w word
	if !varying.Touches(place) {
		return w
	}
	for _, replay := range replays {
		dx, found := imagediff.Shift(f.expected, replay, place, slideReach)
		if !found {
			return word{varies: true}
		}
		w.shifts = append(w.shifts, dx)
	}
	if !slices.ContainsFunc(w.shifts, func(dx int) bool { return dx != 0 }) {
		return word{varies: true}
	}
	return w
}

// padded returns the area of the words from first to last, with the blank on either side,
// where an extra digit would appear.
func padded(line []image.Rectangle, first, last int) image.Rectangle {
	area := line[first].Union(line[last])
	blank := imagediff.Space(area.Dy()) - 1
	area.Min.X, area.Max.X = max(area.Min.X-blank, 0), area.Max.X+blank
	return area
}
