// Package trace is the record of a run: a folder that is written as the run goes
// and can be read at any moment, also after the writer was killed.
//
// A folder may come from someone else's repository, so the reader bounds what it
// loads and follows no name out of the folder. The package starts no sandbox.
package trace

import (
	"encoding/json"
	"time"

	"github.com/agentbox/agentbox/action"
)

// The schemas that this build writes. It also reads runs of Version.
const (
	// RunVersion is that of run.json and the steps.
	RunVersion = "2"
	// Version is that of a run's other files.
	Version = "1"
)

// Root is where runs are written, relative to the current folder.
const Root = ".agentbox/runs"

// The entries of a run's folder.
const (
	RunFile        = "run.json"
	StepsFile      = "steps.jsonl"
	ActionsFile    = "actions.jsonl"
	StdoutFile     = "stdout.log"
	StderrFile     = "stderr.log"
	NetworkFile    = "network.jsonl"
	PackagesFile   = "packages.json"
	ScreenshotsDir = "screenshots"
	FilmsDir       = "films"
	FilesDir       = "files"
	ReplaysDir     = "replays"
)

// Status says how a run ended, or that it has not.
type Status string

// The statuses of a run.
const (
	Running     Status = "running"
	Succeeded   Status = "succeeded"
	Failed      Status = "failed"
	TimedOut    Status = "timed_out"
	Interrupted Status = "interrupted"
)

// Run is the content of run.json.
type Run struct {
	SchemaVersion string `json:"schema_version"`
	ID            string `json:"id"`
	Task          string `json:"task"`
	// Application is the program's path, relative to where the run was started
	// when it lies below. It is empty for a desktop without an application.
	Application string `json:"application"`
	// Kept is set in a copy made by Keep, whose Application is relative to the run's folder.
	Kept       bool      `json:"kept,omitempty"`
	Agent      string    `json:"agent"`
	Model      string    `json:"model,omitempty"`
	Provider   string    `json:"provider,omitempty"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	Status     Status    `json:"status"`
	// Message is the agent's final message, or the reason why the run ended.
	Message   string `json:"message,omitempty"`
	StepCount int    `json:"step_count"`
	Usage     Usage  `json:"usage,omitzero"`
	// Manifest is the application's agentbox.json, with its defaults filled in.
	Manifest json.RawMessage `json:"manifest,omitempty"`
	// Digest identifies the content of the application's files.
	Digest string `json:"digest,omitempty"`
	// Env names the variables given with -e. Their values are never stored.
	Env []string `json:"env,omitempty"`
	// Kits are the mixins that the sandbox had.
	Kits []Kit `json:"kits,omitempty"`
	// Hidden names the files of the application's folder that looked empty in the sandbox: the kits' args files.
	Hidden []string `json:"hidden,omitempty"`
	// ExitCode is set when the application ended by itself.
	ExitCode *int `json:"exit_code,omitempty"`
	// Files names what was collected into FilesDir.
	Files []string `json:"files,omitempty"`
	// Conditions are zero in a run of version 1, which had real time and the plain desktop.
	Conditions Conditions `json:"conditions,omitzero"`
	// Final is the screen a few seconds after the last step, if the run got that far.
	Final *Observation `json:"final,omitempty"`
	// Notices say what the user should know about how the application behaved.
	Notices []string `json:"notices,omitempty"`
}

// TimeMode says which clock an application runs on.
type TimeMode string

// The clocks.
const (
	VirtualTime TimeMode = "virtual"
	RealTime    TimeMode = "real"
)

// Conditions are what a replay must repeat, whichever host it runs on.
type Conditions struct {
	Time TimeMode `json:"time"`
	// Reason says why the time is real.
	Reason string `json:"reason,omitempty"`
	// Scheduler is the version of the rules by which threads took turns.
	Scheduler int `json:"scheduler,omitempty"`
	// Date is when the virtual clock started, in the application's time zone.
	Date time.Time `json:"date,omitzero"`
	Seed uint64    `json:"seed,string,omitempty"`
	// Desktop is the version of the desktop's settings. 0 is the plain desktop.
	Desktop int `json:"desktop"`
	// Release is Debian's, such as "bookworm".
	Release string `json:"release,omitempty"`
	// Window is when the application's window was ready.
	Window Instant `json:"window_ms,omitempty"`
}

// Virtual reports whether the run was on the virtual clock.
func (c Conditions) Virtual() bool { return c.Time == VirtualTime }

// An Instant is a virtual time, in milliseconds since the clock started.
type Instant int64

// InstantOf converts a reading of the clock.
func InstantOf(d time.Duration) Instant { return Instant(d.Milliseconds()) }

// Duration returns the time since the clock started.
func (i Instant) Duration() time.Duration { return time.Duration(i) * time.Millisecond }

// An Input is an action, and when it was sent.
type Input struct {
	Instant Instant       `json:"instant_ms"`
	Action  action.Action `json:"action"`
}

// Actor says who chose a step.
type Actor string

// The actors.
const (
	Agent  Actor = "agent"
	Person Actor = "person"
)

// Step is one line of steps.jsonl.
type Step struct {
	// Number counts from 1.
	Number int   `json:"step"`
	Actor  Actor `json:"actor"`
	// Observation is the screen that the actor had before it.
	Observation Observation `json:"observation"`
	Message     string      `json:"message"`
	// Action is nil in a step that is only a note, such as a command run over MCP.
	Action *action.Action `json:"action"`
	// Error says why the step was refused. A refused action was not sent.
	Error string `json:"error,omitempty"`
	// StartedAt is when the action was sent.
	StartedAt time.Time `json:"started_at"`
	// Instant is StartedAt in virtual time.
	Instant Instant `json:"instant_ms,omitempty"`
	// Inputs are what a person really sent, in virtual time. Action then only
	// describes them, and a replay sends these in its place.
	Inputs []Input `json:"inputs,omitzero"`
	// Holding is set when the action left a key or a button down.
	Holding bool `json:"holding,omitempty"`
	// After is the screen that the action led to. It is nil when nothing was
	// sent, and for all but the last of a person's steps that were recorded together.
	After *Observation `json:"after,omitempty"`
	Usage Usage        `json:"usage,omitzero"`
}

// Overtaken is the Error of a decision that came too late to be sent.
const Overtaken = "a person took over meanwhile, so the action was not sent"

// Performed reports whether the step's action was carried out.
func (s Step) Performed() bool { return s.Action != nil && s.Error == "" }

// Last returns the step's latest view of the screen.
func (s Step) Last() Observation {
	if s.After != nil {
		return *s.After
	}
	return s.Observation
}

// Observation is the screen at one moment.
type Observation struct {
	// Screenshot names a PNG file in the run's folder.
	Screenshot string       `json:"screenshot"`
	At         time.Time    `json:"at"`
	Width      int          `json:"width"`
	Height     int          `json:"height"`
	Pointer    action.Point `json:"pointer"`
	// HeldKeys and HeldButtons are down, and stay down until released.
	HeldKeys    []string        `json:"held_keys"`
	HeldButtons []action.Button `json:"held_buttons,omitempty"`
	// Title is that of the focused window.
	Title string `json:"title,omitempty"`
	// Moving is set when the screen had not come to rest.
	Moving bool `json:"moving,omitempty"`
	// Exited is set once the application has ended.
	Exited bool `json:"exited,omitempty"`
	// Instant is At in virtual time.
	Instant Instant `json:"instant_ms,omitempty"`
	// Film names a file with checksums, in virtual time, of every frame since the first screenshot.
	Film string `json:"film,omitempty"`
}

// Usage counts a model's tokens.
type Usage struct {
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
	// CachedTokens is the part of InputTokens that was read from a prompt cache.
	CachedTokens int64 `json:"cached_tokens,omitempty"`
}

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage {
	return Usage{u.InputTokens + v.InputTokens, u.OutputTokens + v.OutputTokens, u.CachedTokens + v.CachedTokens}
}
