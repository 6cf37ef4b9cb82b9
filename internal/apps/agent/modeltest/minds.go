package modeltest

import (
	"fmt"
	"image"
	"image/color"

	"github.com/agentbox/agentbox/action"
)

// Script gives the replies in order, and then the last one again.
func Script(replies ...Reply) Mind {
	return func(turn Turn) Reply { return replies[min(turn.Number, len(replies))-1] }
}

// Done is the reply that ends a run.
func Done(success bool, say string) Reply {
	return Reply{Say: say, Action: action.Action{Type: action.Done, Success: success}}
}

// Walk holds Right until it sees that the thing of colour c has gone distance pixels.
func Walk(c color.RGBA, distance int) Mind {
	var start *image.Point
	return func(turn Turn) Reply {
		at, found := Find(turn.Screen, c)
		if !found {
			return Done(false, "I see no character.")
		}
		if start == nil {
			start = &at
		}
		if gone := at.X - start.X; gone >= distance {
			return Done(true, fmt.Sprintf("The character moved %d pixels to the right.", gone))
		}
		hold := action.Action{Type: action.Hold, Keys: []string{"Right"}, MS: 200}
		return Reply{Say: fmt.Sprintf("The character is at (%d, %d). I hold Right.", at.X, at.Y), Action: hold}
	}
}

// Find returns the middle of the pixels of colour c.
func Find(screen image.Image, c color.RGBA) (middle image.Point, found bool) {
	count, bounds := 0, screen.Bounds()
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			if color.RGBAModel.Convert(screen.At(x, y)) == c {
				middle, count = middle.Add(image.Pt(x, y)), count+1
			}
		}
	}
	return middle.Div(max(count, 1)), count > 0
}
