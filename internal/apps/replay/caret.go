package replay

import (
	"image"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// looksLikeCaret reports whether an area has the shape of a thin caret. Many toolkits restart
// a caret's blinking at any key, even one that does nothing. So a run needs more than that to
// show that its inputs matter.

func looksLikeCaret(r image.Rectangle) bool { return r.Dx() <= 3 && r.Dy() >= 8 && r.Dy() <= 64 }

// recordedCaret returns the first change among the recorded screens, if that is a caret.
func (r *Replay) recordedCaret() (caret image.Rectangle, err error) {
	var first *frame
	for _, b := range r.planned {
		if b.screen == nil {
			continue
		}
		f, err := r.frame(b)
		if err != nil {
			return caret, err
		}
		if first == nil {
			first = f
		}
		if change := imagediff.Diff(first.expected, f.expected, f.shade).Remove(f.hidden).Bounds(); looksLikeCaret(change) {
			return change, nil
		} else if !change.Empty() {
			break
		}
	}
	return caret, nil
}

// differingCaret returns what differs in a frame, if that is only a caret.
func differingCaret(f *trace.Frame) (caret image.Rectangle) {
	if f == nil || f.Verdict != trace.Differs || len(f.Boxes) != 1 {
		return caret
	}
	if b := f.Boxes[0]; looksLikeCaret(image.Rect(0, 0, b.Width, b.Height)) {
		return image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height)
	}
	return caret
}
