// Dice is a static program whose screen depends on each of Go's sources of
// chance. Space rolls, Return adds up the dice, and Tab shuffles the players.
package main

import (
	crypto "crypto/rand"
	"fmt"
	"log"
	old "math/rand"
	"math/rand/v2"
	"os"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

const tumbles, tumbleTime = 8, 40 * time.Millisecond

// Builds with a tag change these.
var (
	bonus  = 0
	onRoll = func() {}
)

type game struct {
	dice     [2]int
	total    int
	order    string
	rolledAt time.Time
}

func (g *game) tumble(fromClock *old.Rand) {
	var secure [1]byte
	crypto.Read(secure[:])
	g.dice, g.rolledAt = [2]int{1 + fromClock.Intn(6), 1 + int(secure[0])%6}, time.Now()
}

// shuffle uses the generator that Go's runtime keeps for each thread.
func (g *game) shuffle() {
	g.order = fmt.Sprint(" ", rand.IntN(1000), " ", old.Intn(1000))
	for player := range map[string]bool{"Ann": true, "Bo": true, "Cy": true, "Di": true, "Ed": true} {
		g.order += " " + player
	}
}

func (g *game) lines() []string {
	return []string{
		fmt.Sprint("Dice: ", g.dice), fmt.Sprint("Total: ", g.total), "Order:" + g.order,
		"Rolled: " + g.rolledAt.Format("2006-01-02 15:04:05.000 MST"), fmt.Sprint("Table: ", os.Getpid()),
	}
}

func main() {
	const space, enter, tab = 65, 36, 23 // key codes
	x, err := xgb.NewConn()
	if err != nil {
		log.Fatal(err)
	}
	draw, events := openWindow(x), make(chan xgb.Event)
	go func() {
		for {
			event, err := x.WaitForEvent()
			if event == nil {
				log.Fatal("read an event: ", err)
			}
			events <- event
		}
	}()

	var g game
	var next <-chan time.Time
	left, fromClock := 0, old.New(old.NewSource(time.Now().UnixNano()))
	for {
		select {
		case <-next:
			g.tumble(fromClock)
			if left--; left > 0 {
				next = time.After(tumbleTime)
			}
		case event := <-events:
			switch key, _ := event.(xproto.KeyPressEvent); key.Detail {
			case space:
				onRoll()
				left, next = tumbles, time.After(tumbleTime)
			case enter:
				g.total += g.dice[0] + g.dice[1] + bonus
			case tab:
				g.shuffle()
			}
		}
		draw(g.lines())
	}
}

// openWindow returns a function that shows lines of text in a new window.
func openWindow(x *xgb.Conn) func([]string) {
	screen := xproto.Setup(x).DefaultScreen(x)
	window, _ := xproto.NewWindowId(x) // a new connection has ids to spare
	pen, _ := xproto.NewGcontextId(x)
	xproto.CreateWindow(x, screen.RootDepth, window, screen.Root, 0, 0, 360, 140, 0, xproto.WindowClassInputOutput, screen.RootVisual,
		xproto.CwBackPixel|xproto.CwEventMask, []uint32{screen.WhitePixel, xproto.EventMaskExposure | xproto.EventMaskKeyPress})
	xproto.ChangeProperty(x, xproto.PropModeReplace, window, xproto.AtomWmName, xproto.AtomString, 8, 4, []byte("Dice"))
	xproto.CreateGC(x, pen, xproto.Drawable(window), xproto.GcForeground|xproto.GcBackground, []uint32{screen.BlackPixel, screen.WhitePixel})
	xproto.MapWindow(x, window)
	return func(lines []string) {
		for i, line := range lines {
			line = fmt.Sprintf("%-50s", line)
			xproto.ImageText8(x, byte(len(line)), xproto.Drawable(window), pen, 20, int16(30+20*i), line)
		}
	}
}
