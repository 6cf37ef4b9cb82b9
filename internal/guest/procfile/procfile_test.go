package procfile

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestProcIsReadWhateverAProgramCallsItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name, user, system := rapid.String().Draw(t, "name"), rapid.IntRange(0, 1e9).Draw(t, "user"), rapid.IntRange(0, 1e9).Draw(t, "system")
		stat := ParseStat(fmt.Sprintf("5 (%s) S 1 2 3 4 5 6 7 8 9 10 %d %d 3 4 20\n", name, user, system))
		if stat != (Stat{"S", 1, time.Duration(user+system) * Tick, 7 * Tick}) {
			t.Fatalf("read %+v", stat)
		}
		arg := rapid.Uint64().Draw(t, "argument")
		if c, ok := ParseCall(fmt.Sprintf("7 %#x 0x0 0x0 0x0 0x0 0x1 0x7ffc 0x40\n", arg)); !ok || c != (Call{7, [6]uint64{arg, 5: 1}, 0x40}) {
			t.Fatalf("read %+v", c)
		}
	})
}

func FuzzProc(f *testing.F) {
	f.Add("running\n")
	f.Add("-1 0x7ffc 0x40\n")
	f.Fuzz(func(t *testing.T, text string) {
		ParseStat(text)
		if c, inCall := ParseCall(text); !inCall && c != (Call{}) {
			t.Errorf("read %+v", c)
		}
	})
}
