package replay

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// illustrate stores the expected, actual and difference images of a frame, and
// gives it boxes around what differs.
func (t *attempt) illustrate(result *trace.Frame, f *frame, last comparison) error {
	stem := fmt.Sprintf("step-%04d", result.Step)
	for _, earlier := range t.report.Frames {
		if earlier.Step == result.Step {
			stem = fmt.Sprintf("step-%04d.%d", result.Step, len(t.report.Frames))
		}
	}
	result.Expected, result.Actual, result.Diff = stem+"-expected.png", stem+"-actual.png", stem+"-diff.png"
	result.Boxes = boxesAround(last.wrong)
	var diff bytes.Buffer
	if err := png.Encode(&diff, difference(f, last, result.Boxes)); err != nil {
		return err
	}
	for name, content := range map[string][]byte{result.Expected: f.png, result.Actual: last.PNG, result.Diff: diff.Bytes()} {
		if err := t.result.WriteFile(name, content); err != nil {
			return err
		}
	}
	return nil
}

// boxesAround covers every pixel of a mask. It merges clusters at a growing distance, until
// few enough boxes are left.
func boxesAround(wrong *imagediff.Mask) (boxes []trace.Box) {
	reach := 16
	clusters := wrong.Clusters(reach)
	for len(clusters) > trace.MaxBoxes {
		reach *= 2
		clusters = wrong.Clusters(reach)
	}
	for _, c := range clusters {
		boxes = append(boxes, trace.Box{X: c.Bounds.Min.X, Y: c.Bounds.Min.Y, Width: c.Bounds.Dx(), Height: c.Bounds.Dy()})
	}
	return boxes
}

// difference draws the expected frame in pale grey, what is masked in blue, and
// what differs in red, with a box around each place so that one pixel shows.
func difference(f *frame, last comparison, boxes []trace.Box) image.Image {
	red := color.RGBA{0xe0, 0x10, 0x30, 0xff}
	out := image.NewRGBA(f.expected.Rect)
	for y := range out.Rect.Dy() {
		for x := range out.Rect.Dx() {
			grey := 0xff - (0xff-color.GrayModel.Convert(f.expected.RGBAAt(x, y)).(color.Gray).Y)/3
			c := color.RGBA{grey, grey, grey, 0xff}
			if last.wrong.Has(x, y) {
				c = red
			} else if f.hidden.Has(x, y) {
				c = color.RGBA{grey - 0x60, grey - 0x30, 0xff, 0xff}
			}
			out.SetRGBA(x, y, c)
		}
	}
	for _, b := range boxes {
		box := image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height).Inset(-6)
		for x := box.Min.X; x <= box.Max.X; x++ {
			out.SetRGBA(x, box.Min.Y, red)
			out.SetRGBA(x, box.Max.Y, red)
		}
		for y := box.Min.Y; y <= box.Max.Y; y++ {
			out.SetRGBA(box.Min.X, y, red)
			out.SetRGBA(box.Max.X, y, red)
		}
	}
	return out
}
