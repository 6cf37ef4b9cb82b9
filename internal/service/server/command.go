package server

import (
	"context"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
)

// A command is an [agentbox.Command] in JSON.
type command struct {
	Args       []string      `json:"args"`
	Dir        string        `json:"dir,omitempty"`
	Env        []string      `json:"env,omitempty"`
	CleanEnv   bool          `json:"clean_env,omitempty"`
	User       agentbox.User `json:"user,omitempty"`
	Timeout    duration      `json:"timeout,omitempty"`
	Stdin      string        `json:"stdin,omitempty"`
	Background bool          `json:"background,omitempty"`
}

// An outcome is a command's result with its output as text, or as base64 if the
// query says encoding=base64.
type outcome struct {
	ID int `json:"id"`
	agentbox.Result
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

func run(c call) error {
	var body command
	if err := c.decode(&body); err != nil {
		return err
	}
	wanted := agentbox.Command{
		Args: body.Args, Dir: body.Dir, Env: body.Env, CleanEnv: body.CleanEnv, User: body.User,
		Timeout: time.Duration(body.Timeout), Background: body.Background,
	}
	switch {
	case body.Stdin != "" && body.Background:
		return fault.Hint(fault.Inputf("stdin: a background command has none"), "write it to a file first")
	case body.Stdin != "":
		wanted.Stdin = strings.NewReader(body.Stdin)
	}
	if body.Background {
		id, err := c.runner.Spawn(c.Context(), wanted)
		return c.reply(map[string]int{"id": id}, err)
	}
	process, err := c.runner.Start(c.Context(), wanted)
	if err != nil {
		return err
	}
	return report(c, process)
}

// await answers with a background command's outcome. DELETE kills the command first.
func await(c call) error {
	id, err := strconv.Atoi(c.PathValue("command"))
	if err != nil {
		return fault.Inputf("command %.40q: want its id, a number", c.PathValue("command"))
	}
	ctx, detach := context.WithCancel(c.Context())
	defer detach()
	process, err := c.runner.Attach(ctx, id, agentbox.Streams{})
	if err == nil && c.Method == http.MethodDelete {
		err = process.Kill(ctx)
	}
	if err != nil {
		return err
	}
	return report(c, process)
}

func report(c call, process *agentbox.Process) error {
	result, err := process.Wait()
	text := func(b []byte) string { return string(b) }
	if c.query("encoding") == "base64" {
		text = base64.StdEncoding.EncodeToString
	}
	return c.reply(outcome{process.ID(), result, text(result.Stdout), text(result.Stderr)}, err)
}
