package replay

import (
	"image"
	"slices"
	"testing"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

func TestBoxesFitEachChange(t *testing.T) {
	wrong := imagediff.NewMask(image.Rect(0, 0, 640, 400)).Fill(image.Rect(10, 20, 40, 30), imagediff.Pixel(500, 300))
	got := boxesAround(wrong)
	if len(got) != 2 || !slices.Contains(got, trace.Box{X: 10, Y: 20, Width: 30, Height: 10}) || !slices.Contains(got, trace.Box{X: 500, Y: 300, Width: 1, Height: 1}) {
		t.Errorf("the boxes are %v", got)
	}
}

func TestScatteredChangesGetFewBoxesThatCoverThemAll(t *testing.T) {
	wrong := imagediff.NewMask(image.Rect(0, 0, 1280, 800))
	for i := range 200 {
		wrong.Set(i%20*64, i/20*80)
	}
	boxes := boxesAround(wrong)
	for _, b := range boxes {
		wrong.Remove(imagediff.NewMask(image.Rect(0, 0, 1280, 800)).Fill(image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height)))
	}
	if len(boxes) > trace.MaxBoxes || wrong.Count() > 0 {
		t.Errorf("%d boxes leave %d pixels out", len(boxes), wrong.Count())
	}
}
