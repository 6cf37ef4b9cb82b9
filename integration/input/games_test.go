//go:build integration

package input

import (
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestSDL(t *testing.T) {
	p := start(t, "python3 sdl.py")
	p.expect("sound True")
	p.typesAnyText()
	p.plays()
}

func TestGodot(t *testing.T) {
	p := start(t, "godot3-runner --path godot --audio-driver ALSA")
	for line := ""; line != "sound True"; { // the sound has played to its end
		if line = p.next(""); strings.Contains(line, "dummy driver") {
			t.Errorf("Godot found no sound device: %s", line)
		}
	}
	seen, err := p.desktop.Observe(p.ctx, agentbox.Settle{Quiet: 1900 * time.Millisecond, Limit: 2 * time.Second})
	if p.check(err); !seen.Moving {
		t.Error("OpenGL shows no animation")
	}
	p.typesAnyText()
	p.plays()
}

// plays checks the controls of a first-person game.
func (p *probe) plays() {
	p.press("F2")
	p.expect("grabbed True")
	p.observe()
	p.press("F3")
	p.next("moved")
	moved := func(dx, dy int) {
		p.t.Helper()
		p.press("F3")
		p.expect("moved %d %d", dx, dy)
	}
	p.act(`{"type":"move_by","dx":5000,"dy":-3000,"ms":300}`) // far beyond the screen
	moved(5000, -3000)
	for range 3 {
		p.act(`{"type":"move_by","dx":-7,"dy":2}`)
	}
	moved(-21, 6)
	p.act(`{"type":"hold","keys":["w"],"buttons":["left"],"ms":200,"dx":90}`)
	p.next("walk")
	p.expect("fire 1")
	p.next("stop")
	moved(90, 0)
}

func TestSoundIsSilentAndTakesItsTime(t *testing.T) {
	p := newDesktop(t)
	testenv.Sh(t, p.runner, "python3 openal.py")
	began := time.Now()
	testenv.Sh(t, p.runner, "head -c 16000 /dev/zero | aplay -q -r 8000 -f S16_LE")
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("ALSA played a second of sound in %s", took)
	}
}
