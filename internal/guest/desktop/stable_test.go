package desktop_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
)

func TestScreenIsNotFinishedWhileItsProgramIsAtWork(t *testing.T) {
	s := newFixture(t, small)
	p := s.show("Probe")
	for i, work := range []string{"compute", "sleep"} {
		fmt.Fprintf(p.stdin, "%s\npaint %d\n", work, i)
		p.expect("ok")
		seen := must(s.Observe(s.ctx, agentbox.Settle{Quiet: time.Millisecond, Limit: time.Minute}))(t)
		if p.expect("ok"); seen.Moving || !bytes.Equal(seen.PNG, s.withPixels().PNG) {
			t.Errorf("%s: the screen was taken before the program had painted; moving: %t", work, seen.Moving)
		}
	}
}

func TestScreenSettlesWhenAPingIsAnsweredAsQtDoes(t *testing.T) {
	s := newFixture(t, small)
	s.show("Probe").tell("qt")
	if must(s.Observe(s.ctx, agentbox.Settle{Limit: time.Minute}))(t).Moving {
		t.Error("the answer was not heard")
	}
}
