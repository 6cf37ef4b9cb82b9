package wire

import "time"

// SchedulerVersion names the rules by which programs on the virtual clock take
// turns, and are paced and seeded. Other rules may give other pixels.
const SchedulerVersion = 1

// ClockFrame is the interval at which the virtual clock stops to let the screen be read.
const ClockFrame = 10 * time.Millisecond

// MaxNotices is how many notices a clock can have.
const MaxNotices = 20

const (
	// OpAdvance takes an instant, and replies once the virtual clock is there.
	OpAdvance Op = "desktop.advance"
	// OpPace takes a Pace, with an empty reply.
	OpPace Op = "desktop.pace"
)

// Clock asks for virtual time.
type Clock struct {
	// Date is when it starts.
	Date time.Time `json:"date"`
	Seed uint64    `json:"seed,string"`
}

// A ClockState is the virtual clock at one moment.
type ClockState struct {
	Now time.Duration `json:"now"` // since it started
	// Exited has the commands on it that have ended.
	Exited  []int    `json:"exited,omitempty"`
	Notices []string `json:"notices,omitempty"`
	// Untraceable says why a program cannot run on it properly.
	Untraceable string `json:"untraceable,omitempty"`
}

// OnClock is the role in which a command runs on the virtual clock. 0 means real time.
type OnClock int

// The roles.
const (
	AsApplication OnClock = iota + 1
	AsServer              // the X server
	AsService             // the rest of the desktop
)

// A Pace says how virtual time relates to real time.
type Pace int

// The paces. The root package describes them.
const (
	PaceFast Pace = iota
	PaceWall
	PaceFree
)
