// Package procfile parses the "stat" and "syscall" files that procfs has for each
// thread. It reads no file itself, and accepts any text.
package procfile

import (
	"strconv"
	"strings"
	"time"
)

// Tick is the unit of the times in a stat file.
const Tick = 10 * time.Millisecond

// A Stat is the part of a stat file that the guest uses.
type Stat struct {
	State    string // such as "R" for running, "S" for asleep or "Z" for exited
	Parent   int
	Used     time.Duration // processor time
	Children time.Duration // processor time of the children that it has waited for
}

// ParseStat returns the zero Stat for a file that is empty or cut short.
func ParseStat(text string) Stat {
	const user, system, childUser, childSystem = 11, 12, 13, 14 // counted from the state
	// The thread's name comes before the state, in parentheses, and may hold anything.
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) <= childSystem {
		return Stat{}
	}
	duration := func(field int) time.Duration {
		ticks, _ := strconv.Atoi(fields[field])
		return time.Duration(ticks) * Tick
	}
	parent, _ := strconv.Atoi(fields[1])
	return Stat{fields[0], parent, duration(user) + duration(system), duration(childUser) + duration(childSystem)}
}

// A Call is the system call that a thread is blocked in.
type Call struct {
	Number uint64
	Args   [6]uint64
	PC     uint64 // where it returns to
}

// ParseCall parses a syscall file. It reports false for a thread that is in no call.
func ParseCall(text string) (_ Call, inCall bool) {
	var values []uint64 // the number, six arguments, the stack pointer and the pc
	for field := range strings.FieldsSeq(text) {
		value, err := strconv.ParseUint(field, 0, 64)
		if err != nil {
			return Call{}, false
		}
		values = append(values, value)
	}
	if len(values) != 9 {
		return Call{}, false
	}
	return Call{Number: values[0], Args: [6]uint64(values[1:7]), PC: values[8]}, true
}
