// Caret shows a caret whose blinking starts again at any key, as GTK's does.
// Only Right moves it.
package main

import (
	"log"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

const (
	blink    = 700 * time.Millisecond
	keyRight = 114 // a keycode
)

func main() {
	x, err := xgb.NewConn()
	if err != nil {
		log.Fatal(err)
	}
	screen := xproto.Setup(x).DefaultScreen(x)
	window, _ := xproto.NewWindowId(x)
	pen, _ := xproto.NewGcontextId(x)
	xproto.CreateWindow(x, 0, window, screen.Root, 0, 0, 200, 100, 0, xproto.WindowClassInputOutput, 0,
		xproto.CwBackPixel|xproto.CwEventMask, []uint32{screen.WhitePixel, xproto.EventMaskExposure | xproto.EventMaskKeyPress})
	xproto.CreateGC(x, pen, xproto.Drawable(window), 0, nil)
	xproto.MapWindow(x, window)

	events := make(chan xgb.Event)
	go func() {
		for {
			event, _ := x.WaitForEvent()
			events <- event
		}
	}()
	caret, shown, ticks := xproto.Rectangle{X: 20, Y: 20, Width: 1, Height: 17}, true, time.NewTicker(blink)
	for {
		select {
		case <-ticks.C:
			shown = !shown
		case event := <-events:
			if event == nil {
				return
			}
			if key, ok := event.(xproto.KeyPressEvent); ok {
				shown = true
				ticks.Reset(blink)
				if key.Detail == keyRight {
					caret.X += 8
				}
			}
		}
		if xproto.ClearArea(x, false, window, 0, 0, 0, 0); shown {
			xproto.PolyFillRectangle(x, xproto.Drawable(window), pen, []xproto.Rectangle{caret})
		}
	}
}
