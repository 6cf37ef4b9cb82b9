package replay

import (
	"image"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwaitEndsAsSoonAsTheFrameComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		button := box(10, 10, 40, 20)
		late := play(func(ms int) []image.Rectangle { return []image.Rectangle{box(10, 10, min(ms/20, 40), 20)} })
		if !matches(t, recorded(false, variation{}, button), late) || time.Since(late.start) > 1100*time.Millisecond+restTime {
			t.Errorf("a frame that is complete after 800 ms was given up on, or took %v", time.Since(late.start))
		}
	})
}

func TestOnePixelDiffersUnlessItIsTolerated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := recorded(false, variation{})
		if matches(t, f, still(box(5, 5, 1, 1))) {
			t.Error("a wrong pixel passed")
		}
		if f.allowed = 1; !matches(t, f, still(box(5, 5, 1, 1))) {
			t.Error("a tolerated pixel failed")
		}
	})
}

func TestAnimatedFrameSeesPastASpriteButNotPastAWrongScore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		score := box(100, 30, 8, 12)
		with := func(shown image.Rectangle) scene {
			return play(func(ms int) []image.Rectangle { return []image.Rectangle{shown, box(ms/10%220, 25, 20, 20)} })
		}
		f := recorded(true, variation{Traffic: traffic{Most: 400}}, score)
		if !matches(t, f, with(score)) {
			t.Error("a sprite that never leaves the screen failed the frame")
		}
		if matches(t, f, with(box(100, 30, 8, 11))) {
			t.Error("a wrong score passed")
		}
	})
}

func TestAnimatedFrameIsNotPiecedTogetherFromTwoWrongOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left, right := box(10, 10, 4, 12), box(14, 10, 4, 12)
		s := play(func(ms int) []image.Rectangle {
			if ms < 150 {
				return []image.Rectangle{left}
			}
			return []image.Rectangle{right, box(ms/10%220, 50, 20, 20)}
		})
		if matches(t, recorded(true, variation{}, left, right), s) {
			t.Error("the old digit and a wrong new one passed as the expected one")
		}
	})
}
