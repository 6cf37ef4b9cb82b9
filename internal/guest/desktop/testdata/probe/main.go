// Probe shows a blank window and prints the input that reaches it. It obeys
// these lines on its stdin: "title TEXT", "paint RRGGBB", "glx", "qt", "deaf",
// and "compute" and "sleep", which answer first and then hold up the next line.
package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	xgb.Logger.SetOutput(io.Discard)
	x := must(xgb.NewConn())
	atom := func(name string) xproto.Atom {
		return must(xproto.InternAtom(x, false, uint16(len(name)), name).Reply()).Atom
	}
	root, window, pen := xproto.Setup(x).DefaultScreen(x).Root, must(xproto.NewWindowId(x)), must(xproto.NewGcontextId(x))
	const input = xproto.EventMaskKeyPress | xproto.EventMaskKeyRelease | xproto.EventMaskButtonPress | xproto.EventMaskButtonRelease
	xproto.CreateWindow(x, 0, window, root, 0, 0, 300, 200, 0, 0, 0, xproto.CwBackPixel|xproto.CwEventMask, []uint32{0xffffff, input})
	xproto.CreateGC(x, pen, xproto.Drawable(window), 0, nil)
	xproto.ChangeProperty(x, 0, window, atom("WM_PROTOCOLS"), xproto.AtomAtom, 32, 1, binary.LittleEndian.AppendUint32(nil, uint32(atom("_NET_WM_PING"))))
	xproto.ChangeKeyboardControl(x, xproto.KbAutoRepeatMode, []uint32{xproto.AutoRepeatModeOff})
	xproto.MapWindow(x, window)

	var deaf atomic.Bool
	var pongMask atomic.Uint32
	pongMask.Store(xproto.EventMaskSubstructureNotify)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			switch command, argument, _ := strings.Cut(lines.Text(), " "); command {
			case "title":
				xproto.ChangeProperty(x, 0, window, xproto.AtomWmName, xproto.AtomString, 8, uint32(len(argument)), []byte(argument))
			case "paint":
				xproto.ChangeGC(x, pen, xproto.GcForeground, []uint32{uint32(must(strconv.ParseUint(argument, 16, 32)))})
				xproto.PolyFillRectangle(x, xproto.Drawable(window), pen, []xproto.Rectangle{{X: 10, Y: 20, Width: 30, Height: 40}})
			case "glx":
				fmt.Println("glx", must(xproto.QueryExtension(x, 3, "GLX").Reply()).Present)
			case "qt":
				pongMask.Store(xproto.EventMaskStructureNotify)
			case "deaf":
				deaf.Store(true)
			}
			x.Sync()
			fmt.Println("ok")
			switch lines.Text() {
			case "compute":
				for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
				}
			case "sleep":
				time.Sleep(90 * time.Millisecond)
			}
		}
	}()
	for {
		switch e, _ := x.WaitForEvent(); e := e.(type) {
		case nil:
			return
		case xproto.KeyPressEvent:
			fmt.Printf("+k%d\n", e.Detail)
		case xproto.KeyReleaseEvent:
			fmt.Printf("-k%d\n", e.Detail)
		case xproto.ButtonPressEvent:
			fmt.Printf("+b%d@%d,%d\n", e.Detail, e.RootX, e.RootY)
		case xproto.ButtonReleaseEvent:
			fmt.Printf("-b%d@%d,%d\n", e.Detail, e.RootX, e.RootY)
		case xproto.ClientMessageEvent:
			if e.Window = root; !deaf.Load() {
				xproto.SendEvent(x, false, root, pongMask.Load(), string(e.Bytes()))
			}
		}
	}
}
