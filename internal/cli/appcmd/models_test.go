package appcmd_test

import (
	"bytes"
	"encoding/json"
	"image/color"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/apps/agent/modeltest"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

var character = color.RGBA{0xff, 0x88, 0, 0xff}

// walkRight has a model play mover in a real sandbox. The character must end up
// further right, the tokens must be counted, and the key must be nowhere.
func walkRight(t *testing.T, agent string, env map[string]string) {
	testenv.Program(t, "cmd/agentbox-guest")
	// The wrapper prints what the sandbox knows of its environment.
	dir, key := t.TempDir(), env[strings.ToUpper(agent)+"_API_KEY"]
	mover, err := os.ReadFile(testenv.Program(t, "examples/mover"))
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"mover":         string(mover),
		"start":         "#!/bin/sh\nenv\nexec ./mover\n",
		"agentbox.json": `{"command": "start", "gl": false}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "cmd/agentbox"), "run", dir, "--json", "--max-steps", "12",
		"--agent", agent, "--model", env["AGENTBOX_LIVE_MODEL"], "--task", "Move the orange square at least 100 pixels to the right with the arrow keys.")
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr, cmd.Env = t.TempDir(), &stderr, append(os.Environ(), "AGENTBOX_HOME="+testenv.Home(t))
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	written, err := cmd.Output()
	var run trace.Trace
	if err != nil || json.Unmarshal(written, &run) != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	t.Logf("%s used %+v:\n%s", run.Model, run.Usage, &stderr)
	run.Dir = filepath.Join(cmd.Dir, trace.Root, run.ID)

	x := func(seen trace.Observation) int {
		data, _ := run.ReadFile(seen.Screenshot)
		screen, err := imagediff.Decode(data)
		if err != nil {
			t.Fatal(err)
		}
		at, _ := modeltest.Find(screen, character)
		return at.X
	}
	if moved := x(run.Steps[len(run.Steps)-1].Last()) - x(run.Steps[0].Observation); moved < 100 {
		t.Errorf("the character moved %d pixels", moved)
	}
	if run.Model == "" || run.Usage.InputTokens == 0 || run.Usage.OutputTokens == 0 {
		t.Errorf("run.json has the model %q and the usage %+v", run.Model, run.Usage)
	}
	written = append(written, stderr.Bytes()...)
	_ = fs.WalkDir(os.DirFS(run.Dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		data, _ := run.ReadFile(name)
		written = append(written, data...)
		return nil
	})
	if !bytes.Contains(written, []byte("HOME=/home/agent")) || key != "" && bytes.Contains(written, []byte(key)) {
		t.Error("want the sandbox's environment in the run, and the key neither there nor in the output")
	}
}

func TestModelsPlayMover(t *testing.T) {
	t.Run("openai", func(t *testing.T) { walkRight(t, "openai", modeltest.OpenAI(t, modeltest.Walk(character, 100)).Env) })
	t.Run("anthropic", func(t *testing.T) {
		walkRight(t, "anthropic", modeltest.Anthropic(t, modeltest.Walk(character, 100)).Env)
	})
}

// TestLiveModel calls a real API and costs money. See docs/models.md.
func TestLiveModel(t *testing.T) {
	agent := os.Getenv("AGENTBOX_LIVE")
	if agent == "" {
		t.Skip("set AGENTBOX_LIVE to openai or anthropic, and that vendor's API key")
	}
	key := strings.ToUpper(agent) + "_API_KEY"
	walkRight(t, agent, map[string]string{key: os.Getenv(key), "AGENTBOX_LIVE_MODEL": os.Getenv("AGENTBOX_LIVE_MODEL")})
}
