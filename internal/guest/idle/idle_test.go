//go:build linux

package idle

import (
	"encoding/binary"
	"fmt"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/guest/procfile"
)

const (
	guest, client, helper, build = 1, 20, 21, 30
	innerClient                  = 5
	pace                         = 10 * time.Millisecond
)

// A machine has a desktop program with a helper process, and a build beside them.
type machine struct {
	*Detector
	files        fstest.MapFS
	share, ticks float64 // the share of a core that the program gets, and the ticks that it has used
	unsure       bool    // as the latest wait ended
}

func newMachine() *machine {
	m := &machine{files: fstest.MapFS{}, share: 1}
	m.Detector = newDetector(m.files, guest)
	for pid, mark := range map[int]int{guest: 7, client: 7, helper: 7, build: 8} {
		m.write(fmt.Sprintf("%d/limits", pid), fmt.Sprintf("Limit\nMax resident set %d %[1]d bytes\n", mark))
		m.write(fmt.Sprintf("%d/status", pid), fmt.Sprintf("Name:\tx\nNSpid:\t%d\t%d\n", pid, pid-client+innerClient))
		m.set(pid, "S", poll(-1), 0)
	}
	return m
}

func (m *machine) write(name, text string) { m.files[name] = &fstest.MapFile{Data: []byte(text)} }

func (m *machine) set(pid int, state, call string, switches int) {
	m.write(fmt.Sprintf("%d/task/%[1]d/status", pid), fmt.Sprintf("Name:\tState: R\nState:\t%s\nvoluntary_ctxt_switches:\t%d\n", state, switches))
	m.write(fmt.Sprintf("%d/task/%[1]d/syscall", pid), call)
}

// wait returns how long a wait lasts.
func (m *machine) wait() (length time.Duration) {
	for waited := time.Duration(0); length < time.Minute; waited, length = pace, length+pace {
		m.ticks += m.share
		m.write(fmt.Sprintf("%d/stat", client), fmt.Sprintf("%d (a) 9 9) R 1 1 1 0 -1 0 0 0 0 0 %d 0 0 0 20", client, int(m.ticks)))
		var busy bool
		if busy, m.unsure = m.Busy([]int{innerClient}, waited); !busy {
			break
		}
	}
	return length
}

func call(number int, a ...uint64) string {
	a = append(a, make([]uint64, 8-len(a))...)
	return fmt.Sprintf("%d %#x %#x %#x %#x %#x %#x %#x %#x\n", number, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7])
}

func poll(ms int32) string { return call(unix.SYS_EPOLL_PWAIT, 3, 0, 1, uint64(uint32(ms))) }

func TestWhatHoldsUpAWaitDoesSoOnlyOnce(t *testing.T) {
	for _, c := range []struct {
		name        string
		pid         int
		state, call string
		want        time.Duration
	}{
		{"a program that waits for input", client, "S", poll(-1), 0},
		{"a caret's timer", client, "S", poll(500), 0},
		{"a game's timer", client, "S", poll(16), endlessTimer},
		{"a program that never blocks", client, "R", "running", endlessWork},
		{"its helper, on the disk", helper, "D", "-1 0x0 0x0", endlessWork},
		{"another command", build, "R", "running", 0},
		{"the guest", guest, "R", "running", 0},
		{"a call that cannot be read", client, "S", "", 0},
	} {
		m := newMachine()
		m.set(c.pid, c.state, c.call, 0)
		if first, second := m.wait(), m.wait(); first != c.want || second != 0 || m.unsure != (c.want > 0) {
			t.Errorf("%s: the waits took %v and %v, want %v and none; unsure: %t", c.name, first, second, c.want, m.unsure)
		}
		m.set(c.pid, "S", poll(-1), 1)
		m.wait()
		if m.set(c.pid, c.state, c.call, 2); m.wait() != c.want {
			t.Errorf("%s: it was still excused after it had come to rest", c.name)
		}
	}
}

func TestWithoutClientsEveryCommandCounts(t *testing.T) {
	m := newMachine()
	m.set(build, "R", "running", 0)
	if busy, _ := m.Busy(nil, 0); !busy {
		t.Error("a command that has yet to show its window counts as idle")
	}
}

func TestWorkIsGivenLongerOnABusyMachine(t *testing.T) {
	for share, want := range map[float64]time.Duration{2: endlessWork, 0.5: 2 * endlessWork, 0: longestWork} {
		m := newMachine()
		m.share = share
		m.set(client, "R", "running", 0)
		if got := m.wait(); got.Round(10*pace) != want {
			t.Errorf("with %v of a core the wait took %v, want %v", share, got, want)
		}
	}
}

func TestStandingTimerDoesNotExcuseWork(t *testing.T) {
	m := newMachine()
	m.set(client, "S", poll(16), 0)
	m.wait()
	if m.set(client, "R", "running", 1); m.wait() == 0 {
		t.Error("the thread counts as idle while it runs")
	}
}

func TestTimerStaysStandingWhileItsThreadWaitsForAnother(t *testing.T) {
	m := newMachine()
	m.set(client, "S", poll(16), 0)
	m.wait()
	m.set(client, "S", poll(-1), 1)
	m.set(helper, "R", "running", 0)
	m.Busy([]int{innerClient}, pace)
	m.set(client, "S", poll(16), 2)
	if m.set(helper, "S", poll(-1), 1); m.wait() != 0 {
		t.Error("the timer had to be learnt again")
	}
}

func TestTimeoutIsReadFromMemory(t *testing.T) {
	m := newMachine()
	memory, _ := binary.Append(nil, binary.NativeEndian, []int64{0, 0, 20e6})
	m.write(fmt.Sprintf("%d/task/%[1]d/mem", client), string(memory))
	if m.set(client, "S", call(unix.SYS_NANOSLEEP, 8), 0); m.wait() == 0 {
		t.Error("a sleep of 20 ms counts as idle")
	}
}

func TestEveryFormOfTimeoutIsUnderstood(t *testing.T) {
	const address, waitBitset, private, realTime = 0x7f00, 9, 128, 256
	clocks := map[int32]time.Duration{unix.CLOCK_MONOTONIC: time.Hour, unix.CLOCK_REALTIME: 500_000 * time.Hour}
	rapid.Check(t, func(t *rapid.T) {
		ms := rapid.OneOf(rapid.Int32Range(0, 500), rapid.Int32Min(0)).Draw(t, "ms")
		left, want := time.Duration(ms)*time.Millisecond, short
		if left > shortTimer {
			want = longOrNone
		}
		for line, from := range map[string]time.Duration{
			poll(ms):                            0,
			call(unix.SYS_PPOLL, 0, 0, address): 0,
			call(unix.SYS_PSELECT6, 0, 0, 0, 0, address):                                      0,
			call(unix.SYS_FUTEX, 0, private, 0, address):                                      0,
			call(unix.SYS_FUTEX, 0, waitBitset|private, 0, address):                           clocks[unix.CLOCK_MONOTONIC],
			call(unix.SYS_FUTEX, 0, waitBitset|realTime, 0, address):                          clocks[unix.CLOCK_REALTIME],
			call(unix.SYS_CLOCK_NANOSLEEP, unix.CLOCK_REALTIME, 0, address):                   0,
			call(unix.SYS_CLOCK_NANOSLEEP, unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, address): clocks[unix.CLOCK_MONOTONIC],
		} {
			got := timerOf(line, func(clock int32) time.Duration { return clocks[clock] }, func(at uint64) ([2]int64, bool) {
				return [2]int64{int64((from + left) / time.Second), int64((from + left) % time.Second)}, at == address
			})
			if got != want {
				t.Fatalf("%s with %v left is of kind %d, want %d", line, left, got, want)
			}
		}
	})
}

func FuzzTimerOf(f *testing.F) {
	f.Add(poll(16), int64(0), int64(0))
	f.Add(call(unix.SYS_FUTEX, 0, 9, 0, 8), int64(1<<62), int64(-1))
	f.Add("running", int64(0), int64(0))
	f.Fuzz(func(t *testing.T, line string, seconds, fraction int64) {
		got := timerOf(line, readClock, func(uint64) ([2]int64, bool) { return [2]int64{seconds, fraction}, true })
		if _, ok := procfile.ParseCall(line); ok == (got == unknown) {
			t.Errorf("%q is of kind %d", line, got)
		}
	})
}
