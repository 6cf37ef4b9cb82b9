//go:build integration

package input

import (
	"strconv"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestTextWidgets(t *testing.T) {
	for name, script := range map[string]string{
		"GTK": "python3 gtk.py",
		"Tk":  "wish tk.tcl",
		"Chromium": `chromium --no-sandbox --disable-gpu --no-first-run --test-type --enable-logging=stderr --window-size=800,500 ` +
			`--app="file://$PWD/page.html" 2>&1 | sed -un 's/.*<<\(.*\)>>.*/\1/p'`,
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, script)
			p.typesAnyText()
			p.typesWhateverIsLockedOrHeld()
			p.takesChordsAndHolds()
			p.selectsByPointer()
			p.takesButtonsAndWheel()
		})
	}
}

func TestTypingWaitsForAProgramThatHasFallenBehind(t *testing.T) {
	for program, script := range map[string]string{"python3": "python3 gtk.py", "wish": "wish tk.tcl"} { // with pings and without
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			p := start(t, script)
			p.signal("STOP", program)
			defer time.AfterFunc(5*time.Second, func() { p.signal("CONT", program) }).Stop() // after the shorter waits have run out
			p.write(distinct(1500))
			p.received(distinct(1500))
		})
	}
}

// Each character changes the keymap, often while Xlib still loads the one before.
func TestTypingOneCharacterAtATime(t *testing.T) {
	p := start(t, "wish tk.tcl")
	text := distinct(1200)
	for _, r := range text {
		p.write(string(r))
	}
	p.received(text)
}

func (p *probe) signal(name, program string) {
	testenv.Sh(p.t, p.runner, `kill -$1 $(grep -l "^$2" /proc/[0-9]*/comm | cut -d/ -f3)`, name, program)
}

func (p *probe) typesWhateverIsLockedOrHeld() {
	p.press("Caps_Lock")
	p.act(`{"type":"key_down","key":"shift"}`)
	p.write("aB1é\nÉ")
	p.act(`{"type":"key_up","key":"shift"}`)
	p.press("a") // Caps Lock is still on
	p.press("Caps_Lock")
	p.press("shift", "é")
	p.press("KP_7")
	p.received("aB1é\nÉAÉ7")
}

func (p *probe) takesChordsAndHolds() {
	for _, layout := range []string{"ru", "us"} {
		testenv.Sh(p.t, p.runner, `setxkbmap "$1"`, layout)
		p.press("ctrl", "shift", "k")
		p.next("chord ctrl+shift+k")
	}
	p.act(`{"type":"hold","keys":["Right"],"ms":300}`)
	if ms, _ := strconv.Atoi(p.next("held")); ms < 298 {
		p.t.Errorf("a hold of 300 ms lasted %d ms", ms)
	}
}

func (p *probe) selectsByPointer() {
	const line = "alphabetical order matters"
	p.write(line + "\nand a second line")
	p.observe()
	x, y := p.window.X+40, p.window.Y+12
	selected := func(want string) {
		p.t.Helper()
		p.press("F2")
		p.expect("selected %s", want)
	}
	// Each comes at once after the one before, and must not add to its count.
	p.act(`{"type":"click","x":%d,"y":%d}`, x, y)
	p.act(`{"type":"click","count":2}`)
	selected("alphabetical")
	p.act(`{"type":"click","count":3}`)
	selected(line)
	p.act(`{"type":"click","x":%d,"y":%d}`, x, y+200)
	p.act(`{"type":"drag","path":[{"x":%d,"y":%d},{"x":%d,"y":%[2]d}]}`, x+500, y, p.window.X+3)
	selected(line)
}

func (p *probe) takesButtonsAndWheel() {
	x, y := p.window.X+300, p.window.Y+300
	p.act(`{"type":"click","x":%d,"y":%d,"button":"right","keys":["ctrl"]}`, x, y)
	p.expect("down ctrl+3 %d %d", x, y)
	p.expect("up ctrl+3 %d %d", x, y)
	p.act(`{"type":"scroll","dy":2}`)
	p.expect("scroll down")
	p.expect("scroll down")
	p.act(`{"type":"scroll","dy":-1}`)
	p.expect("scroll up")
	p.act(`{"type":"scroll","dx":1}`)
	p.expect("scroll right")
}

func TestXterm(t *testing.T) {
	p := start(t, `mkfifo /tmp/report; xterm -T Probe -e python3 terminal.py /tmp/report & cat /tmp/report`)
	p.next("ready")
	p.typesAnyText()

	// What it has yet to read keeps its meaning while more is typed.
	p.signal("STOP", "xterm")
	p.write("αβγ")
	p.write("абв")
	p.signal("CONT", "xterm")
	p.received("αβγабв")

	p.press("ctrl", "c")
	p.press("Tab")
	p.received("\x03\t")

	// xterm reports the pointer in escape sequences, by column and row.
	p.act(`{"type":"click","x":%d,"y":%d,"count":2}`, p.window.X+4, p.window.Y+4)
	p.act(`{"type":"scroll","dy":1}`)
	p.press("ctrl", "Right")
	for _, want := range []string{"<0;1;1M", "<0;1;1m", "<0;1;1M", "<0;1;1m", "<65;1;1M", "1;5C"} {
		p.expect("sequence %s", want)
	}
}
