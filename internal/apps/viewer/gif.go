package viewer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"image"
	"image/color"
	"image/gif"
	"io"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// How long a frame of a GIF stays.
const (
	stepDelay  = 1200 * time.Millisecond
	burstDelay = 300 * time.Millisecond // for a step that has no screenshot of its result
	endDelay   = 3 * time.Second
)

// WriteGIF writes the run as an animation: each step drawn on the screen that
// it was chosen at, and then the final screen.
func WriteGIF(ctx context.Context, w io.Writer, t *trace.Trace) error {
	if len(t.Steps) == 0 {
		return fault.Inputf("run %s has no screenshots", t.ID)
	}
	slides, err := newSlides(t)
	if err != nil {
		return err
	}
	out := animation{w: w}
	for _, step := range asAimed(t, t.Steps) {
		delay := stepDelay
		if step.After == nil {
			delay = burstDelay
		}
		slide, err := slides.step(step)
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if err := out.add(slide, delay); err != nil {
			return err
		}
	}
	slide, err := slides.end()
	if err != nil {
		return err
	}
	if err := out.add(slide, endDelay); err != nil {
		return err
	}
	return out.close()
}

// animation writes a GIF a frame at a time. image/gif wants all the frames in
// memory, so it is given one at a time and its header and trailer are cut off.
type animation struct {
	w     io.Writer
	shown *image.RGBA
}

const (
	gifHeader  = 13 // bytes, without a global colour table
	gifTrailer = ";"
	gifLoop    = "\x21\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00"
)

func (a *animation) add(frame *image.RGBA, delay time.Duration) error {
	var one bytes.Buffer
	err := gif.EncodeAll(&one, &gif.GIF{
		Image: []*image.Paletted{quantize(frame, a.shown)}, Delay: []int{int(delay / (10 * time.Millisecond))},
		Disposal: []byte{gif.DisposalNone},
	})
	if err != nil {
		return err
	}
	data := one.Bytes()[:one.Len()-len(gifTrailer)]
	if a.shown == nil {
		data = slices.Insert(data, gifHeader, []byte(gifLoop)...)
	} else {
		data = data[gifHeader:]
	}
	a.shown = frame
	_, err = a.w.Write(data)
	return err
}

func (a *animation) close() error {
	_, err := io.WriteString(a.w, gifTrailer)
	return err
}

// quantize gives the pixels of frame that differ from shown their 255 commonest
// colours, and leaves the others transparent. A desktop is mostly flat colours,
// which dithering would only speckle.
func quantize(frame, shown *image.RGBA) *image.Paletted {
	changed := func(yield func(pixel int, rgb []byte) bool) {
		for i := 0; i < len(frame.Pix); i += 4 {
			same := shown != nil && binary.NativeEndian.Uint32(frame.Pix[i:]) == binary.NativeEndian.Uint32(shown.Pix[i:])
			if !same && !yield(i/4, frame.Pix[i:i+3]) {
				return
			}
		}
	}
	type bucket struct {
		r, g, b, count int
		index          uint8
	}
	// A bucket holds the colours that agree in each channel's top four bits, or
	// five for green. Finer ones would spend the palette on a single gradient.
	buckets := make([]bucket, 1<<13)
	of := func(rgb []byte) *bucket { return &buckets[int(rgb[0]>>4)<<9|int(rgb[1]>>3)<<4|int(rgb[2]>>4)] }
	var used []*bucket
	for _, rgb := range changed {
		b := of(rgb)
		if b.count == 0 {
			used = append(used, b)
		}
		b.r, b.g, b.b, b.count = b.r+int(rgb[0]), b.g+int(rgb[1]), b.b+int(rgb[2]), b.count+1
	}
	slices.SortStableFunc(used, func(a, b *bucket) int { return b.count - a.count })
	palette := color.Palette{color.Transparent}
	for _, b := range used {
		mean := color.RGBA{uint8(b.r / b.count), uint8(b.g / b.count), uint8(b.b / b.count), 0xff}
		if len(palette) < 256 {
			b.index, palette = uint8(len(palette)), append(palette, mean)
		} else {
			b.index = uint8(1 + palette[1:].Index(mean))
		}
	}
	out := image.NewPaletted(frame.Rect, palette)
	for pixel, rgb := range changed {
		out.Pix[pixel] = of(rgb).index
	}
	return out
}
