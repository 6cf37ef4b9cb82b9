package wire

import (
	"time"

	"github.com/agentbox/agentbox/action"
)

const (
	// OpDesktop takes a Desktop, starts one unless one is running, and answers
	// with Started. Its Screen is zero if there is none and none was to be started.
	OpDesktop Op = "desktop.start"
	// OpAct takes an action.Action, and replies once the X server has all of it,
	// with the time that had passed on the desktop's clock when it began.
	// If it fails or the call is closed, everything held is released.
	OpAct Op = "desktop.act"
	// OpRelease lets go of every key and button, with an empty reply.
	OpRelease Op = "desktop.release"
	// OpObserve takes an Observe and answers with a View. If that lists strips,
	// their bytes follow as one byte stream.
	OpObserve Op = "desktop.observe"
	// OpAwaitWindow takes an AwaitWindow, and answers with Awaited.
	OpAwaitWindow Op = "desktop.await"
	// OpWindows answers with Windows.
	OpWindows Op = "desktop.windows"
)

// The limits of a desktop.
const (
	MinScreen  = 64   // pixels a side
	MaxScreen  = 8192 // pixels a side
	MaxWindows = 256  // that are listed, and titles that are remembered
	MaxTitle   = 1024 // bytes
)

// Desktop asks for a desktop.
type Desktop struct {
	Screen
	NoGL     bool `json:"no_gl,omitempty"`
	Existing bool `json:"existing,omitempty"`
	Plain    bool `json:"plain,omitempty"`
	// Clock, if set, puts the desktop on a virtual clock.
	Clock *Clock `json:"clock,omitempty"`
}

// Started describes the desktop that is running.
type Started struct {
	Screen
	Virtual bool `json:"virtual,omitempty"`
	// NoClock says why none was started, if there can be no virtual clock.
	NoClock string `json:"no_clock,omitempty"`
}

// AwaitWindow asks for a window whose title matches.
type AwaitWindow struct {
	Title string `json:"title"`
	// Limit, if not 0, is how long to wait by the desktop's clock.
	Limit time.Duration `json:"limit,omitempty"`
}

// Awaited is the window that is ready, unless Late is set.
type Awaited struct {
	Window
	Late  bool       `json:"late,omitempty"`
	Clock ClockState `json:"clock,omitzero"`
}

// A Screen is a size in pixels.
type Screen struct {
	Width  int `json:"width"`
	Height int `json:"height"`
}

// Valid reports whether s is within the limits.
func (s Screen) Valid() bool {
	return min(s.Width, s.Height) >= MinScreen && max(s.Width, s.Height) <= MaxScreen
}

// Observe asks for a View, at once unless a field says otherwise.
type Observe struct {
	// Have is the Serial of the picture that the caller has, if any.
	Have uint64 `json:"have,omitempty"`
	// Unlike waits for a view whose Digest differs from it.
	Unlike uint64 `json:"unlike,omitempty"`
	// Quiet waits until no pixel has changed for that long, or until Limit.
	Quiet time.Duration `json:"quiet,omitempty"`
	Limit time.Duration `json:"limit,omitempty"`
	// Least is how long to wait in any case, in virtual time.
	Least time.Duration `json:"least,omitempty"`
	// PixelsOnly skips waiting for the programs to be idle.
	PixelsOnly bool `json:"pixels_only,omitempty"`
}

// A View is the desktop at one moment.
type View struct {
	// Serial grows whenever a pixel changes.
	Serial uint64 `json:"serial"`
	// Digest is a hash of the pixels, the pointer, the held keys and buttons, and the title. It
	// is never 0.
	Digest  uint64          `json:"digest"`
	Pointer action.Point    `json:"pointer"`
	Keys    []string        `json:"keys,omitempty"`
	Buttons []action.Button `json:"buttons,omitempty"`
	Title   string          `json:"title,omitempty"`
	Moving  bool            `json:"moving,omitempty"`
	// Clock and Film, a film.Film of all frames so far, are set in virtual time.
	Clock *ClockState `json:"clock,omitempty"`
	Film  string      `json:"film,omitempty"`
	// Strips are the parts of the picture that changed after Have.
	Strips []Strip `json:"strips,omitempty"`
}

// A Strip describes one pngstrip.Strip, whose bytes follow the View.
type Strip struct {
	Index int    `json:"i"`
	Size  int    `json:"size"`
	Sum   uint32 `json:"sum"`
}

// A Window is a program's top-level window, without its frame.
type Window struct {
	Title   string `json:"title"`
	X       int    `json:"x"`
	Y       int    `json:"y"`
	Width   int    `json:"width"`
	Height  int    `json:"height"`
	Focused bool   `json:"focused,omitempty"`
}

// Windows lists what is on the desktop.
type Windows struct {
	Open []Window `json:"open"`
	// Titles are those of every window that was ever listed or looked at.
	Titles []string `json:"titles"`
}
