package server

import (
	"cmp"
	"io"
	"io/fs"
	"strconv"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/fault"
)

const octets, tar = "application/octet-stream", "application/x-tar"

// addRunnerRoutes offers the Runner to callers that have only HTTP and JSON.
func (s *Server) addRunnerRoutes() {
	s.onLease("POST /commands", Doc{Summary: "Run a command, or start it in the background", Query: "encoding", Takes: command{}, Gives: outcome{}}, run)
	s.onLease("GET /commands", Doc{Summary: "List the commands", Gives: []agentbox.ProcessInfo{}},
		func(c call) error { return c.reply(c.runner.Processes(c.Context())) })
	s.onLease("GET /commands/{command}", Doc{Summary: "Wait for a background command", Query: "encoding", Gives: outcome{}}, await)
	s.onLease("DELETE /commands/{command}", Doc{Summary: "Kill a command and all that it started", Query: "encoding", Gives: outcome{}}, await)
	s.onLease("POST /env", Doc{Summary: "Give later commands these variables, as NAME=value", Takes: []string{}}, func(c call) error {
		var env []string
		if err := c.decode(&env); err != nil {
			return err
		}
		return c.done(c.runner.Setenv(c.Context(), env...))
	})

	const file = "path dir user"
	s.onLease("GET /file", Doc{Summary: "Read a file", Query: file, Gives: octets}, readFile)
	s.onLease("PUT /file", Doc{Summary: "Write a file", Query: file + " mode", Takes: octets}, writeFile)
	s.onLease("DELETE /file", Doc{Summary: "Remove a file, or a folder and all that it holds", Query: file}, func(c call) error {
		if c.query("path") == "" {
			return fault.Inputf("the query names no path")
		}
		return c.done(c.runner.Remove(c.Context(), c.path()))
	})
	s.onLease("GET /stat", Doc{Summary: "Describe a file", Query: file, Gives: agentbox.FileInfo{}},
		func(c call) error { return c.reply(c.runner.Stat(c.Context(), c.path())) })
	s.onLease("GET /files", Doc{Summary: "List a folder", Query: file, Gives: []agentbox.FileInfo{}},
		func(c call) error { return c.reply(c.runner.List(c.Context(), c.path())) })
	s.onLease("GET /archive", Doc{Summary: "Pack a folder", Query: file, Gives: tar}, func(c call) error {
		return c.send(tar, func(w io.Writer) error { return c.runner.Pack(c.Context(), c.path(), w) })
	})
	s.onLease("PUT /archive", Doc{Summary: "Unpack an archive into a folder", Query: file, Takes: tar},
		func(c call) error { return c.done(c.runner.Unpack(c.Context(), c.path(), c.Body)) })

	s.onLease("GET /git/status", Doc{Summary: "List what is not committed", Query: "dir", Gives: []agentbox.Change{}},
		func(c call) error { return c.reply(c.runner.GitStatus(c.Context())) })
	s.onLease("GET /git/changes", Doc{Summary: "List the files that differ from the leased commit", Query: "dir", Gives: []agentbox.Change{}},
		func(c call) error { return c.reply(c.runner.GitChanges(c.Context())) })
	s.onLease("GET /git/diff", Doc{Summary: "Those changes as a patch", Query: "dir", Gives: "text/plain"}, func(c call) error {
		return c.send("text/plain", func(w io.Writer) error { return c.runner.GitDiff(c.Context(), w) })
	})
	s.onLease("GET /git/log", Doc{Summary: "List the n newest commits", Query: "dir n", Gives: []agentbox.Commit{}}, func(c call) error {
		n, err := strconv.ParseUint(cmp.Or(c.query("n"), "20"), 10, 16)
		if err != nil {
			return fault.Inputf("n: want a number up to 65535")
		}
		return c.reply(c.runner.GitLog(c.Context(), int(n)))
	})

	s.onLease("POST /desktop", Doc{Summary: "Start the desktop", Takes: screen{}, Gives: screen{}}, startDesktop)
	s.onLease("POST /desktop/actions", Doc{Summary: "Perform actions, one after another", Takes: []map[string]any{}}, onDesktop(act))
	s.onLease("GET /desktop/screenshot", Doc{Summary: "Take a picture once the screen has settled", Gives: "image/png"}, onDesktop(screenshot))
	s.onLease("GET /desktop/windows", Doc{Summary: "List the windows", Gives: []window{}}, onDesktop(listWindows))
}

func readFile(c call) error {
	return c.send(octets, func(w io.Writer) error {
		content, err := c.runner.Open(c.Context(), c.path())
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(w, content)
		return err
	})
}

func writeFile(c call) error {
	mode, err := strconv.ParseUint(cmp.Or(c.query("mode"), "644"), 8, 9)
	if err != nil {
		return fault.Inputf("mode: want one like 644 or 755")
	}
	return c.done(c.runner.Write(c.Context(), c.path(), c.Body, fs.FileMode(mode)))
}

type screen struct {
	Width  int `json:"width,omitempty"`
	Height int `json:"height,omitempty"`
}

type window struct {
	Title   string `json:"title"`
	X       int    `json:"x"`
	Y       int    `json:"y"`
	Width   int    `json:"width"`
	Height  int    `json:"height"`
	Focused bool   `json:"focused"`
}

func startDesktop(c call) error {
	var size screen
	if err := c.decode(&size); err != nil {
		return err
	}
	desktop, err := c.runner.Desktop(c.Context(), agentbox.DesktopOptions{Width: size.Width, Height: size.Height})
	if err == nil {
		size.Width, size.Height = desktop.Size()
	}
	return c.reply(size, err)
}

func onDesktop(serve func(call, *agentbox.Desktop) error) func(call) error {
	return func(c call) error {
		desktop, err := c.runner.Desktop(c.Context(), agentbox.DesktopOptions{Existing: true})
		if err != nil {
			return err
		}
		return serve(c, desktop)
	}
}

func act(c call, desktop *agentbox.Desktop) error {
	var actions []action.Action
	err := c.decode(&actions)
	for i := 0; err == nil && i < len(actions); i++ {
		err = desktop.Act(c.Context(), actions[i])
	}
	return c.done(err)
}

func screenshot(c call, desktop *agentbox.Desktop) error {
	return c.send("image/png", func(w io.Writer) error {
		seen, err := desktop.Observe(c.Context(), agentbox.Settle{})
		if err == nil {
			_, err = w.Write(seen.PNG)
		}
		return err
	})
}

func listWindows(c call, desktop *agentbox.Desktop) error {
	shown, err := desktop.Windows(c.Context())
	windows := make([]window, len(shown))
	for i, w := range shown {
		windows[i] = window(w)
	}
	return c.reply(windows, err)
}
