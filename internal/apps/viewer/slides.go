package viewer

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"strings"

	"golang.org/x/image/draw"
	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

const (
	maxSlideSide  = 1280
	captionHeight = 64
	margin        = 16
)

// The colours of the page's dark theme.
var (
	background = color.RGBA{0x14, 0x16, 0x1c, 0xff}
	ink        = color.RGBA{0xe8, 0xea, 0xf0, 0xff}
	faint      = color.RGBA{0x9a, 0xa1, 0xb2, 0xff}
	marker     = color.RGBA{0xff, 0x3d, 0x81, 0xff}
)

// slides draws the frames of a GIF: a screenshot above a caption.
type slides struct {
	trace *trace.Trace
	face  font.Face

	name   string      // of the screenshot that was loaded last
	screen *image.RGBA // that screenshot, at the size of the first
	scale  float64
}

func newSlides(t *trace.Trace) (*slides, error) {
	parsed, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	face, err := opentype.NewFace(parsed, &opentype.FaceOptions{Size: 17, DPI: 72, Hinting: font.HintingFull})
	return &slides{trace: t, face: face}, err
}

func (s *slides) step(step trace.Step) (*image.RGBA, error) {
	title := "note"
	if step.Action != nil {
		title = step.Action.String()
	}
	detail := step.Message
	if step.Error != "" {
		detail = "Refused: " + step.Error
	}
	slide, err := s.compose(step.Observation, fmt.Sprintf("%d / %d   %s", step.Number, len(s.trace.Steps), title), detail)
	if err == nil && step.Performed() {
		s.mark(slide.SubImage(s.screen.Rect).(*image.RGBA), *step.Action, step.Observation.Pointer)
	}
	return slide, err
}

func (s *slides) end() (*image.RGBA, error) {
	t := s.trace
	last := t.Steps[len(t.Steps)-1].Last()
	if t.Final != nil {
		last = *t.Final
	}
	return s.compose(last, strings.ReplaceAll(string(t.Status), "_", " "), t.Message)
}

func (s *slides) compose(seen trace.Observation, title, detail string) (*image.RGBA, error) {
	if err := s.load(seen.Screenshot); err != nil {
		return nil, err
	}
	size := s.screen.Rect.Size()
	slide := image.NewRGBA(image.Rect(0, 0, size.X, size.Y+captionHeight))
	draw.Draw(slide, slide.Rect, image.NewUniform(background), image.Point{}, draw.Src)
	draw.Draw(slide, s.screen.Rect, s.screen, image.Point{}, draw.Src)
	s.write(slide, size.Y+27, ink, title)
	s.write(slide, size.Y+50, faint, detail)
	return slide, nil
}

func (s *slides) load(name string) error {
	if name == s.name && s.screen != nil {
		return nil
	}
	data, err := s.trace.ReadFile(name)
	if err != nil {
		return err
	}
	shot, err := imagediff.Decode(data)
	if err != nil {
		return fault.Inputf("read %s: %w", name, err)
	}
	if s.screen == nil {
		size := shot.Rect.Size()
		s.scale = min(1, maxSlideSide/float64(max(size.X, size.Y)))
		s.screen = image.NewRGBA(image.Rect(0, 0, max(1, int(float64(size.X)*s.scale)), max(1, int(float64(size.Y)*s.scale))))
	}
	if s.name = name; shot.Rect == s.screen.Rect {
		s.screen = shot
	} else {
		draw.BiLinear.Scale(s.screen, s.screen.Rect, shot, shot.Rect, draw.Src, nil)
	}
	return nil
}

// write draws as much of text as fits on one line.
func (s *slides) write(slide *image.RGBA, baseline int, c color.Color, text string) {
	pen := font.Drawer{Dst: slide, Src: image.NewUniform(c), Face: s.face, Dot: fixed.P(margin, baseline)}
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if pen.Dot.X.Ceil() > slide.Rect.Dx()-3*margin {
			pen.DrawString("…")
			return
		}
		pen.DrawString(string(r))
	}
}

// mark draws where an action acts: a ring at each end of its path, and a line between.
func (s *slides) mark(screen *image.RGBA, a action.Action, pointer action.Point) {
	way := a.Points()
	moves := a.Type != action.Scroll && (a.DX != 0 || a.DY != 0)
	if len(way) == 0 && (moves || a.Type == action.Click || a.Type == action.Scroll || a.Button != "" || len(a.Buttons) > 0) {
		way = []action.Point{pointer}
	}
	if moves {
		way = append(way, action.Point{X: pointer.X + a.DX, Y: pointer.Y + a.DY})
	}
	ring := func(at image.Point, inner, outer int, c color.Color) {
		for y := -outer; y <= outer; y++ {
			for x := -outer; x <= outer; x++ {
				if d := x*x + y*y; d >= inner*inner && d <= outer*outer {
					screen.Set(at.X+x, at.Y+y, c)
				}
			}
		}
	}
	var from image.Point
	for i, p := range way {
		to := image.Pt(int(float64(p.X)*s.scale), int(float64(p.Y)*s.scale))
		if d := to.Sub(from); i > 0 {
			length := min(int(math.Hypot(float64(d.X), float64(d.Y))), 2*maxSlideSide)
			for j := range length {
				ring(from.Add(d.Mul(j).Div(length)), 0, 2, marker)
			}
		}
		if from = to; i == 0 || i == len(way)-1 {
			ring(to, 14, 21, color.White)
			ring(to, 15, 20, marker)
			ring(to, 0, 4, marker)
		}
	}
}
