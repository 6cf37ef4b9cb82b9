package pngstrip_test

import (
	"bytes"
	"image"
	"image/png"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/wire/pngstrip"
)

func encode(e *pngstrip.Encoder, pixels []byte, width int) (strips []pngstrip.Strip) {
	for rows := range slices.Chunk(pixels, 4*width*pngstrip.Rows) {
		strips = append(strips, e.Encode(rows, width))
	}
	return strips
}

func TestTheStandardDecoderGetsEveryPixelBack(t *testing.T) {
	var used pngstrip.Encoder
	rapid.Check(t, func(t *rapid.T) {
		width, height := rapid.IntRange(1, 1500).Draw(t, "width"), rapid.IntRange(1, 50).Draw(t, "height")
		pixels := make([]byte, 4*width*height)
		noise := rand.NewChaCha8([32]byte{rapid.Byte().Draw(t, "seed")})
		_, _ = noise.Read(pixels[:rapid.IntRange(0, len(pixels)).Draw(t, "noisy")])

		strips := encode(&used, pixels, width)
		file := pngstrip.Join(width, height, strips)
		decoded, err := png.Decode(bytes.NewReader(file))
		if err != nil || decoded.Bounds() != image.Rect(0, 0, width, height) {
			t.Fatal(err)
		}
		for i, got := 0, decoded.(*image.RGBA).Pix; i < len(pixels); i += 4 {
			if got[i] != pixels[i+2] || got[i+1] != pixels[i+1] || got[i+2] != pixels[i] {
				t.Fatalf("pixel %d is RGBA %x, from BGRX %x", i/4, got[i:i+4], pixels[i:i+4])
			}
		}
		if len(strips[0].Data) > pngstrip.MaxSize(width) {
			t.Fatalf("a strip has %d bytes", len(strips[0].Data))
		}
		if !bytes.Equal(file, pngstrip.Join(width, height, encode(new(pngstrip.Encoder), pixels, width))) {
			t.Fatal("a fresh encoder gives other bytes")
		}
	})
}
