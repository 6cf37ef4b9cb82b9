package imagediff

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestMaskAgreesWithASetOfPoints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		screen := image.Rect(0, 0, 1+random.IntN(200), 1+random.IntN(30))
		some := func() image.Rectangle {
			return image.Rect(random.IntN(240)-20, random.IntN(40)-5, random.IntN(240)-20, random.IntN(40)-5)
		}
		a, b, c, d := some(), some(), some(), some()
		only := func(r image.Rectangle) *Mask { return NewMask(screen).Fill(r) }
		m := only(a).Add(only(b)).Remove(only(c)).Keep(only(d))
		count := 0
		for i := range screen.Dx() * screen.Dy() {
			p := image.Pt(i%screen.Dx(), i/screen.Dx())
			want := (p.In(a) || p.In(b)) && !p.In(c) && p.In(d)
			if m.Has(p.X, p.Y) != want {
				t.Fatalf("(%v + %v - %v) within %v: has %v is %v", a, b, c, d, p, !want)
			}
			if want {
				count++
			}
		}
		area, clustered, grown := 0, 0, NewMask(screen)
		for _, r := range m.Rectangles() {
			area += r.Dx() * r.Dy()
			grown.Fill(r.Inset(-1))
		}
		if !slices.Equal(m.Grown().words, grown.words) {
			t.Fatalf("%v grew to %v", m.Rectangles(), m.Grown().Rectangles())
		}
		for _, cluster := range m.Clusters(4) {
			clustered += len(cluster.Pixels)
		}
		if m.Count() != count || area != count || clustered != count || m.Clone().Remove(NewMask(screen).Fill(m.Rectangles()...)).Count() != 0 {
			t.Fatalf("%d pixels: Count is %d, the rectangles have %d and the clusters %d", count, m.Count(), area, clustered)
		}
	}
}

func TestClustersJoinWhatIsNearAndPartWhatIsFar(t *testing.T) {
	m := NewMask(image.Rect(0, 0, 100, 100)).Fill(Pixel(7, 7), Pixel(15, 15), Pixel(32, 15))
	got := m.Clusters(8)
	if len(got) != 2 || got[0].Bounds != image.Rect(7, 7, 16, 16) || got[1].Bounds != Pixel(32, 15) {
		t.Errorf("clusters are %v", got)
	}
}

func TestDiffAllowsAShade(t *testing.T) {
	a, b := image.NewRGBA(image.Rect(0, 0, 4, 4)), image.NewRGBA(image.Rect(0, 0, 4, 4))
	b.Set(1, 2, color.RGBA{B: 5})
	if m := Diff(a, b, 4); m.Count() != 1 || !m.Has(1, 2) || Diff(a, b, 5).Count() != 0 {
		t.Error("a difference of 5 must count at shade 4, and not at shade 5")
	}
	if Diff(a, image.NewRGBA(image.Rect(0, 0, 4, 5)), 0).Count() != 16 {
		t.Error("pictures of two sizes must differ everywhere")
	}
}

func TestLineTakesInTheWordsButNotTheNextLabel(t *testing.T) {
	p := image.NewRGBA(image.Rect(0, 0, 400, 60))
	ink := func(x int) image.Rectangle {
		letter := image.Rect(x, 20, x+6, 32)
		draw.Draw(p, letter, image.White, image.Point{}, draw.Src)
		return letter
	}
	first, _, middle, last, _ := ink(100), ink(108), ink(122), ink(130), ink(180)
	if got := Line(p, middle.Inset(2)); got != first.Union(last) {
		t.Errorf("the line is %v, want %v", got, first.Union(last))
	}
}

func TestDecodeRefusesAHugePicture(t *testing.T) {
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, maxSide+1, 1))); err != nil {
		t.Fatal(err)
	}
	if _, err := Decode(file.Bytes()); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("error is %v", err)
	}
}

func TestWordsArePartedAtSpacesAndLines(t *testing.T) {
	p := image.NewRGBA(image.Rect(0, 0, 100, 60))
	for y := range 60 { // a gradient
		draw.Draw(p, image.Rect(0, y, 100, y+1), image.NewUniform(color.Gray{uint8(y)}), image.Point{}, draw.Src)
	}
	ink := func(x, y int) image.Rectangle {
		letter := image.Rect(x, y, x+6, y+12)
		draw.Draw(p, letter, image.White, image.Point{}, draw.Src)
		return letter
	}
	want := [][]image.Rectangle{{ink(10, 5).Union(ink(18, 5)), ink(30, 5)}, {ink(20, 25)}}
	if got := Words(p, p.Rect.Inset(2)); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the words are %v, want %v", got, want)
	}
}
