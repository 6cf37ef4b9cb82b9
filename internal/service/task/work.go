package task

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const (
	plain     = "shell" // the workload that has no agent
	inputFile = "/tmp/agentbox/input.json"
	draftDir  = "/tmp/agentbox/draft"
	maxOutput = 32 << 10 // of each command
)

func shell(script string) []string { return []string{"sh", "-ec", script} }

// work runs the workload, and returns the patch that the sandbox offers.
func (j *Job) work(ctx context.Context, r *Result) ([]byte, error) {
	input := j.Input
	input.Mode = string(r.Mode)
	// Without a common ancestor, as in a shallow clone, the agent goes without the list.
	if files, err := j.Clone.files(ctx, j.Clone.Base+"..."+j.Clone.Head); err == nil {
		input.Files = files[:min(len(files), maxFiles)]
	}
	encoded, err := json.Marshal(input)
	if err != nil {
		return nil, err
	}
	name := plain
	if j.Settings.HasAgent() {
		name = j.Settings.Workload
	}
	var patch bytes.Buffer
	err = j.inSandbox(ctx, name, j.Clone.Head, r.Mode, func(runner *agentbox.Runner, kits *workload.Bundle) error {
		command, err := j.command(kits, r.Mode)
		if err != nil {
			return err
		}
		prepare, changed := "mkdir -p /tmp/agentbox; cat >"+inputFile, runner
		if r.Mode == agentbox.Suggest {
			prepare, changed = prepare+"; cp -R . "+draftDir, runner.At(draftDir, "")
		}
		ran, err := runner.Run(ctx, agentbox.Command{Args: shell(prepare), CleanEnv: true, Streams: agentbox.Streams{Stdin: bytes.NewReader(encoded)}})
		if err == nil {
			err = ran.Err()
		}
		if err != nil {
			return fmt.Errorf("hand over the input: %w", err)
		}
		command.Env = []string{"AGENTBOX_INPUT=" + inputFile, "AGENTBOX_MODE=" + string(r.Mode), "AGENTBOX_DRAFT=" + changed.Dir()}
		if !j.Settings.HasAgent() {
			command.Stdin = bytes.NewReader(encoded)
		}
		if ran, err = runner.Run(ctx, command); err != nil {
			return err
		}
		if r.Report = string(ran.Stdout); ran.Err() != nil {
			r.State, r.Summary, r.Error = Failed, "The workload failed.", ran.Err().Error()
			return nil
		}
		if r.Mode == agentbox.Observe {
			return nil
		}
		// A variable such as GIT_DIR must not change what is collected.
		if err := runner.Unsetenv(ctx, j.envNames()...); err != nil {
			return err
		}
		if err := changed.GitDiff(ctx, capture.AtMost(&patch, maxPatch)); err != nil && ctx.Err() == nil {
			return fault.Inputf("collect the workload's changes, which may take %d MiB: %w", maxPatch>>20, err)
		}
		return context.Cause(ctx)
	})
	return patch.Bytes(), err
}

func (j *Job) envNames() (names []string) {
	for _, variable := range j.Env {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return names
}

func (j *Job) command(kits *workload.Bundle, mode agentbox.Mode) (agentbox.Command, error) {
	if !j.Settings.HasAgent() {
		return agentbox.Command{Args: shell(j.Settings.Workload)}, nil
	}
	duty := "Make the changes that the feedback rightly asks for, in this folder. Leave CI and policy files alone."
	switch mode {
	case agentbox.Observe:
		duty = "The checkout is read-only. Change nothing."
	case agentbox.Suggest:
		duty = "The checkout is read-only. Make the changes that you suggest in its copy, " + draftDir + "."
	}
	conversation := workload.Conversation{Prompt: "Review the commit that is checked out here. " + inputFile + " has the files that it changes and the feedback on it. " +
		"Judge each point against the code: it may be wrong. " + duty + " End with a short report for the reviewers."}
	return kits.Converse(conversation, nil, false)
}
