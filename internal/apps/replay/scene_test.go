package replay

import (
	"bytes"
	"context"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// The tests of matching and calibrating look at scenes, under synctest's clock.

var stage = image.Rect(0, 0, 240, 80)

// A scene is a screen whose white boxes are a function of the time.
type scene struct {
	start time.Time
	boxes func(ms int) []image.Rectangle
}

func play(boxes func(ms int) []image.Rectangle) scene { return scene{time.Now(), boxes} }

func still(boxes ...image.Rectangle) scene { return play(func(int) []image.Rectangle { return boxes }) }

func box(x, y, width, height int) image.Rectangle { return image.Rect(x, y, x+width, y+height) }

func paint(boxes ...image.Rectangle) []byte {
	p := image.NewPaletted(stage, color.Palette{color.Black, color.White})
	for _, b := range boxes {
		draw.Draw(p, b, image.White, image.Point{}, draw.Src)
	}
	var file bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, p)
	return file.Bytes()
}

func (s scene) Screenshot(context.Context) (agentbox.Observation, error) {
	return agentbox.Observation{PNG: paint(s.boxes(int(time.Since(s.start).Milliseconds()))...)}, nil
}

func (s scene) Observe(ctx context.Context, _ agentbox.Settle) (agentbox.Observation, error) {
	time.Sleep(100 * time.Millisecond)
	return s.Screenshot(ctx)
}

func (s scene) WaitChange(ctx context.Context, earlier agentbox.Observation) (agentbox.Observation, error) {
	for {
		if o, _ := s.Screenshot(ctx); !bytes.Equal(o.PNG, earlier.PNG) {
			return o, nil
		}
		if err := backoff.Sleep(ctx, 100*time.Millisecond); err != nil {
			return earlier, err
		}
	}
}

// recorded returns the frame of some boxes, with what a calibration found.
func recorded(moving bool, v variation, boxes ...image.Rectangle) *frame {
	f := &frame{png: paint(boxes...), moving: moving, animated: moving || v.Animated, variation: v}
	f.expected, _ = imagediff.Decode(f.png)
	f.region = imagediff.NewMask(stage).Fill(stage)
	f.hidden, f.window = v.masks(stage), stage
	return f
}

func matches(t *testing.T, f *frame, s scene) bool {
	t.Helper()
	last, err := f.await(t.Context(), s, 2*time.Second)
	if err != nil {
		t.Fatal(err)
	}
	return last.wrong.Count() <= f.allowed
}
