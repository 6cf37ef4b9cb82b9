package mcp

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const (
	maxOutput      = 32 << 10 // of each of a command's streams
	maxFile        = 1 << 20  // that is read or written in one call
	maxRecorded    = 2 << 10  // of a command, a path or an output, in the trace
	defaultTimeout = 120      // seconds
	maxTimeout     = 86_400
)

type commandInput struct {
	Command    string `json:"command" jsonschema:"a bash script"`
	Dir        string `json:"dir,omitempty" jsonschema:"the folder to start in"`
	Stdin      string `json:"stdin,omitempty"`
	Root       bool   `json:"root,omitempty" jsonschema:"run as the sandbox's root"`
	Timeout    int    `json:"timeout_seconds,omitempty" jsonschema:"when to kill it and all that it started; 120 if left out"`
	Background bool   `json:"background,omitempty" jsonschema:"return at once and leave it running without a time-out, as for a server or a program with a window"`
}

type readInput struct {
	Path   string `json:"path" jsonschema:"absolute, or relative to where commands start"`
	Offset int64  `json:"offset,omitempty" jsonschema:"how many bytes to skip"`
}

type writeInput struct {
	Path       string `json:"path" jsonschema:"absolute, or relative to where commands start"`
	Content    string `json:"content"`
	Base64     bool   `json:"base64,omitempty" jsonschema:"whether content is in base64"`
	Executable bool   `json:"executable,omitempty" jsonschema:"whether a new file can be run"`
}

func (s *Server) addShellTools() {
	addTool(s, &sdk.Tool{
		Name:        "run_command",
		Description: "Run a command in the sandbox, and return its exit status and output. Long output keeps its beginning and its end.",
	}, inSandbox(s, runCommand))
	addTool(s, &sdk.Tool{
		Name:        "read_file",
		Description: "Read up to 1 MiB of a file in the sandbox: as text, as an image, or else in base64.",
		Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true},
	}, inSandbox(s, readFile))
	addTool(s, &sdk.Tool{
		Name:        "write_file",
		Description: "Create or replace a file of up to 1 MiB in the sandbox, and the folders above it.",
	}, inSandbox(s, writeFile))
}

func runCommand(ctx context.Context, sess *session.Session, in commandInput) (reply, error) {
	if in.Timeout < 0 || in.Timeout > maxTimeout {
		return nil, fmt.Errorf(`"timeout_seconds" must be from 1 to %d, not %d`, maxTimeout, in.Timeout)
	}
	// Record the command first, since the run may end while it runs.
	if err := note(ctx, sess, "$ "+shorten(in.Command), nil); err != nil {
		return nil, err
	}
	stdout, stderr := &capture.Buffer{Limit: maxOutput}, &capture.Buffer{Limit: maxOutput}
	command := agentbox.Command{
		Args: []string{"bash", "-c", in.Command}, Dir: in.Dir, Background: in.Background,
		Streams: agentbox.Streams{Stdin: strings.NewReader(in.Stdin), Stdout: stdout, Stderr: stderr},
	}
	if in.Root {
		command.User = agentbox.Root
	}
	if in.Background {
		command.Stdout, command.Stderr = io.Discard, io.Discard
		if command.OnClock = sess.Desktop.Virtual() && !in.Root && in.Stdin == ""; command.OnClock {
			command.Stdin = nil
		}
		if _, err := sess.Runner.Start(sess.Context(), command); err != nil {
			return nil, note(ctx, sess, "", err)
		}
		return textf("It is running in the background, and its output is dropped."), nil
	}
	command.Timeout = time.Duration(cmp.Or(in.Timeout, defaultTimeout)) * time.Second
	var result agentbox.Result
	err := sess.WithRunningClock(ctx, func() (err error) {
		result, err = sess.Runner.Run(ctx, command)
		return err
	})
	if err != nil {
		return nil, note(ctx, sess, "", err)
	}
	text := fmt.Sprint(cmp.Or[any](result.Err(), "exit status 0"))
	for i, output := range [][]byte{stdout.Bytes(), stderr.Bytes()} {
		if len(output) > 0 {
			text += fmt.Sprintf("\n--- %s ---\n%s", []string{"stdout", "stderr"}[i], output)
		}
	}
	if notes := sess.SettleFolders(); len(notes) > 0 {
		text += "\n--- agentbox ---\n" + strings.Join(notes, "\n")
	}
	return textf("%s", strings.ToValidUTF8(text, "\uFFFD")), note(ctx, sess, shorten(text), nil)
}

func readFile(ctx context.Context, sess *session.Session, in readInput) (reply, error) {
	data, err := readPart(ctx, sess.Runner, in)
	if err := note(ctx, sess, "Read "+shorten(in.Path), err); err != nil {
		return nil, err
	}
	if len(data) <= maxFile {
		return fileReply(data), nil
	}
	end := maxFile
	for end > maxFile-utf8.UTFMax && !utf8.RuneStart(data[end]) {
		end--
	}
	return append(fileReply(data[:end]), textf("There is more from offset %d.", in.Offset+int64(end))...), nil
}

// readPart reads one byte more than maxFile, if there is one.
func readPart(ctx context.Context, runner *agentbox.Runner, in readInput) ([]byte, error) {
	file, err := runner.At("/", "").Open(ctx, absolute(runner, in.Path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := io.Copy(io.Discard, io.LimitReader(file, in.Offset)); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(file, maxFile+1))
}

func fileReply(data []byte) reply {
	switch kind := http.DetectContentType(data); {
	case utf8.Valid(data):
		return textf("%s", data)
	case (kind == "image/png" || kind == "image/jpeg") && len(data) < maxFile-utf8.UTFMax:
		return reply{&sdk.ImageContent{Data: data, MIMEType: kind}}
	}
	return append(textf("It is not text, so here it is in base64."), textf("%s", base64.StdEncoding.EncodeToString(data))...)
}

func writeFile(ctx context.Context, sess *session.Session, in writeInput) (_ reply, err error) {
	data, mode := []byte(in.Content), fs.FileMode(0o644)
	if in.Executable {
		mode = 0o755
	}
	if in.Base64 {
		if data, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
			return nil, fmt.Errorf(`"content": %w`, err)
		}
	}
	if len(data) > maxFile {
		return nil, fmt.Errorf(`"content": %d bytes are over the limit of %d`, len(data), maxFile)
	}
	name := absolute(sess.Runner, in.Path)
	err = sess.Runner.At("/", "").WriteFile(ctx, name, data, mode)
	if err := note(ctx, sess, fmt.Sprintf("Write %d bytes to %s", len(data), shorten(name)), err); err != nil {
		return nil, err
	}
	return textf("Wrote %d bytes to %s.", len(data), name), nil
}

func absolute(runner *agentbox.Runner, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(runner.Dir(), name)
}

// shorten limits a text for the trace. It cuts between words, since half
// of a secret would not be recognised and blanked out.
func shorten(text string) string {
	if len(text) > maxRecorded {
		text = text[:max(strings.LastIndexAny(text[:maxRecorded], "\n "), 0)] + " …"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
