//go:build linux

package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

// twoSteps are two steps that each change the screen, so that their replay is not blind.
const twoSteps = `{"type": "press", "keys": ["Right"]}
{"type": "press", "keys": ["Left"]}
`

func (b *bench) scaleRuns() error {
	mover, err := testenv.Build("examples/mover")
	if err != nil {
		return err
	}
	steps := b.sizes(10)
	for _, n := range []int{1, steps[0], steps[1]} {
		if err := writeFile(b.place("steps", n)+"/script.jsonl", strings.Repeat(twoSteps, (n+1)/2)); err != nil {
			return err
		}
	}
	record := b.inPlace("steps", "run", mover, "--script", "script.jsonl")
	if err := record(1).do(); err != nil { // which builds the image
		return err
	}
	if err := b.tenfold("Recording a run, by steps", steps, 0, record); err != nil {
		return err
	}
	model, err := trace.Find(filepath.Join(b.place("steps", steps[0]), trace.Root), "latest")
	if err != nil {
		return err
	}
	long, many := b.sizes(1000), b.sizes(300)
	for i := range 2 {
		if err := storeRuns(b.place("long", long[i]), model, 1, long[i]); err != nil {
			return err
		}
		if err := storeRuns(b.place("many", many[i]), model, many[i], 1); err != nil {
			return err
		}
	}
	// Independent measurements.
	return errors.Join(
		b.tenfold("`replay`, by steps", steps, 0, b.inPlace("steps", "replay", "latest")),
		b.tenfold("`inspect`, by steps", long, 5, b.inPlace("long", "inspect", "latest")),
		b.tenfold("`runs`, by stored runs", many, 5, b.inPlace("many", "runs")),
		b.tenfold("`inspect latest`, by stored runs", many, 5, b.inPlace("many", "inspect", "latest")))
}

// storeRuns fills a project's folder with runs like model, which repeat its first step.
func storeRuns(project string, model *trace.Trace, runs, steps int) error {
	for i := range runs {
		t := trace.Trace{Run: model.Run, Steps: slices.Repeat(model.Steps[:1], steps)}
		t.ID, t.StepCount = fmt.Sprint(model.ID, "-", i), steps
		t.Dir = filepath.Join(project, trace.Root, t.ID)
		if err := writeFile(filepath.Join(t.Dir, trace.ActionsFile), ""); err != nil {
			return err
		}
		if err := t.Rewrite(); err != nil {
			return err
		}
	}
	return nil
}
