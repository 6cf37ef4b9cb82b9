package film

import (
	"image"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const width, height = 150, 70

// shoot films one frame for each point, with only that pixel lit.
func shoot(points ...image.Point) (Film, image.Rectangle) {
	r := NewRecorder(width, height)
	var changed image.Rectangle
	for _, p := range points {
		pixels := make([]byte, 4*width*height)
		pixels[4*(p.Y*width+p.X)+1] = 0xff
		changed = r.Add(pixels, 0, height)
	}
	return r.Film(), changed
}

func point(t *rapid.T, name string) image.Point {
	return image.Pt(rapid.IntRange(0, width-1).Draw(t, name+" x"), rapid.IntRange(0, height-1).Draw(t, name+" y"))
}

func TestOnePixelInOneFrameShowsInItsTile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rest, flash := point(t, "rest"), point(t, "flash")
		steady, _ := shoot(rest, rest, rest)
		flickering, changed := shoot(rest, flash, rest)
		pixel := func(p image.Point) image.Rectangle { return image.Rectangle{p, p.Add(image.Pt(1, 1))} }
		if want := pixel(rest).Union(pixel(flash)); rest != flash && changed != want {
			t.Fatalf("%v changed, want %v", changed, want)
		}
		for i, sum := range flickering.Since(steady) {
			tile := Tile(i, image.Rect(0, 0, width, height))
			if touched := rest != flash && (rest.In(tile) || flash.In(tile)); touched != (sum != 0) {
				t.Fatalf("the films differ by %d in %v", sum, tile)
			}
		}
	})
}

func TestAFilmIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := Film(rapid.SliceOf(rapid.OneOf(rapid.Just(uint32(0)), rapid.Uint32())).Draw(t, "film"))
		if read, err := Parse(f.String(), len(f)); err != nil || !slices.Equal(read, f) {
			t.Fatalf("read %v, %v", read, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(Film{0, 7, 0, 0, 9}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if read, err := Parse(text, 5); err == nil && len(read) != 5 {
			t.Errorf("read %v", read)
		}
	})
}
