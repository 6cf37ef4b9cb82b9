package model

import (
	"image"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/action"
)

func TestEveryPointOfThePictureIsOnTheScreenAndMapsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		between := func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "n") }
		s := Screen{real: image.Pt(between(64, 8192), between(64, 8192))}
		s.Size = image.Pt(between(1, s.real.X), between(1, s.real.Y))
		p := action.Point{X: between(0, s.Size.X-1), Y: between(0, s.Size.Y-1)}
		a, err := s.Accept(action.Action{Type: action.Drag, Path: []action.Point{p, p}})
		if err != nil || a.Within(s.real.X, s.real.Y) != nil || s.Locate(a.Path[1]) != p {
			t.Fatalf("%v became %v: %v", p, a, err)
		}
	})
}
