package openai

import (
	"bytes"
	"image"
	"image/png"
	"testing"

	"github.com/agentbox/agentbox/internal/apps/agent/model"
)

func FuzzReply(f *testing.F) {
	const width, height = 2560, 1600 // which a model sees scaled down
	var screenshot bytes.Buffer
	if err := png.Encode(&screenshot, image.NewGray(image.Rect(0, 0, width, height))); err != nil {
		f.Fatal(err)
	}
	screen, err := model.NewScreen(screenshot.Bytes())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`{"message":"m","action":{"type":"click","x":2000,"y":9}}`)
	f.Add(`{"action":{"type":"drag","path":[{"x":1,"y":2},{"x":900,"y":600}]}}`)
	f.Add(`{"action":{"type":"type","secret":"KEY"}}`)
	f.Fuzz(func(t *testing.T, reply string) {
		if _, a, err := parse(reply, screen); err == nil && (a.Secret != "" || a.Within(width, height) != nil) {
			t.Errorf("accepted %#v", a)
		}
	})
}
