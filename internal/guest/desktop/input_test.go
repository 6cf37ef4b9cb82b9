package desktop_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
)

// The probe prints key codes: 37 is ctrl, 50 shift, 38 a, 39 s, 25 w, 21 = and 114 Right.

func TestEveryActionReachesTheProgram(t *testing.T) {
	s := newFixture(t, small)
	p := s.show("Probe")
	for _, test := range []struct{ action, want string }{
		{`{"type":"key_down","key":"ArrowRight"}`, "+k114"},
		{`{"type":"key_down","key":"Right"}`, ""},
		{`{"type":"key_up","key":"RIGHT"}`, "-k114"},
		{`{"type":"key_up","key":"Right"}`, ""},
		{`{"type":"move","x":300,"y":200}`, ""},
		{`{"type":"button_down","button":"back"}`, "+b8@300,200"},
		{`{"type":"move_by","dx":25,"dy":-7,"ms":40}`, ""},
		{`{"type":"button_up","button":"back"}`, "-b8@325,193"},
		{`{"type":"scroll","dx":-1,"dy":2,"x":310,"y":210}`, "+b5@310,210 -b5@310,210 +b5@310,210 -b5@310,210 +b6@310,210 -b6@310,210"},
		{`{"type":"type","text":"aA\r\n"}`, "+k38 -k38 +k50 +k38 -k38 -k50 +k36 -k36"},
		{`{"type":"type","text":"s","secret":"LETTER"}`, "+k39 -k39"},
		{`{"type":"wait","ms":1}`, ""},
		{`{"type":"press","keys":["ctrl","s"],"repeat":2}`, "+k37 +k39 -k39 -k37 +k37 +k39 -k39 -k37"},
		{`{"type":"press","keys":["ctrl","+"]}`, "+k37 +k50 +k21 -k21 -k50 -k37"},
		{`{"type":"press","keys":["KP_1"]}`, "+k87 -k87"},
		{`{"type":"hold","keys":["w"],"buttons":["right"],"ms":30,"dx":5}`, "+k25 +b3@310,210 -b3@315,210 -k25"},
		{`{"type":"click","x":250,"y":250,"count":2,"keys":["shift"]}`, "+k50 +b1@250,250 -b1@250,250 +b1@250,250 -b1@250,250 -k50"},
		{`{"type":"click","x":270,"y":250,"count":2}`, "+b1@270,250 -b1@270,250 +b1@270,250 -b1@270,250"},
		{`{"type":"drag","path":[{"x":200,"y":200},{"x":400,"y":300}],"button":"middle","ms":30}`, "+b2@200,200 -b2@400,300"},
		{`{"type":"done","success":true}`, ""},
		{`{"type":"press","keys":["a"]}`, "+k38 -k38"},
	} {
		s.act(test.action)
		p.expect(test.want)
	}
}

func TestHeldInput(t *testing.T) {
	s := newFixture(t, small)
	p := s.show("Probe")
	held := func(want string) {
		t.Helper()
		if seen := s.withPixels(); fmt.Sprint(seen.HeldKeys, seen.HeldButtons) != want {
			t.Fatalf("held: %v %v, want %s", seen.HeldKeys, seen.HeldButtons, want)
		}
	}
	s.act(`{"type":"move","x":320,"y":235}`, `{"type":"key_down","key":"SHIFT"}`, `{"type":"key_down","key":"w"}`, `{"type":"button_down","button":"left"}`)
	p.expect("+k50 +k25 +b1@320,235")
	held("[shift w] [left]")

	t.Log("a chord leaves down what was down, and typing is not changed by it")
	s.act(`{"type":"press","keys":["shift","a"]}`, `{"type":"type","text":"s"}`)
	p.expect("+k38 -k38 -k50 +k39 -k39 +k50")

	t.Log("a refused action changes nothing")
	for _, bad := range []action.Action{
		action.Action{Type: action.Click}.At(640, 0), {Type: action.Press, Keys: []string{"a", "nonsense"}}, {Type: action.TypeText, Secret: "UNSET"},
	} {
		if err := s.Act(s.ctx, bad); !errors.Is(err, agentbox.ErrInvalidAction) {
			t.Errorf("%s: %v", bad, err)
		}
	}
	held("[shift w] [left]")

	t.Log("a hold can be watched, and cancelling it lets go of everything")
	ctx, cancel := context.WithCancel(s.ctx)
	go func() {
		defer cancel()
		for seen := (agentbox.Observation{}); ctx.Err() == nil && !slices.Contains(seen.HeldKeys, "a"); {
			seen, _ = s.WaitChange(ctx, seen)
		}
	}()
	if err := s.Act(ctx, action.Action{Type: action.Hold, Keys: []string{"a"}, MS: action.MaxMS}); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	p.expect("+k38 -b1@320,235 -k38 -k25 -k50")
	held("[] []")

	s.act(`{"type":"key_down","key":"ctrl"}`)
	if err := s.Release(s.ctx); err != nil {
		t.Fatal(err)
	}
	p.expect("+k37 -k37")
	held("[] []")
}

func TestKeysFollowAClickToAnotherWindow(t *testing.T) {
	s := newFixture(t, agentbox.DesktopOptions{NoGL: true})
	probes := []*probe{s.show("One"), s.show("Two")}
	for i := range 60 {
		p := probes[i%2]
		x, y := p.window.X+100, p.window.Y+100
		s.act(fmt.Sprintf(`{"type":"move","x":%d,"y":%d}`, x, y), `{"type":"button_down","button":"left"}`, `{"type":"type","text":"a"}`, `{"type":"button_up","button":"left"}`)
		p.expect(fmt.Sprintf("+b1@%d,%d +k38 -k38 -b1@%[1]d,%[2]d", x, y))
	}
}
