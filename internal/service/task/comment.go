package task

import (
	"fmt"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const (
	maxComment = 29_000 // with a heading, within what every forge takes
	maxQuote   = 6000
)

// A Section is one part of a result's evidence. Its text is untrusted.
type Section struct{ Title, Text string }

// Sections returns the evidence, the most pressing first.
func (r *Result) Sections() (all []Section) {
	add := func(title, text string) {
		if text = strings.TrimRight(text, "\n"); text != "" {
			all = append(all, Section{title, fault.Printable(strings.ReplaceAll(text, "\r\n", "\n"))})
		}
	}
	var verdicts strings.Builder
	verdict := map[bool]string{true: "pass", false: "FAIL"}
	for _, c := range r.Checks {
		fmt.Fprintf(&verdicts, "%s  %-6s %s\n", verdict[c.Passed], c.Kind, strings.TrimSpace(c.Command))
	}
	for _, replay := range r.Replays {
		fmt.Fprintf(&verdicts, "%s  replay %s\n", verdict[replay.Passed], replay.Run)
	}
	add("Error", r.Error)
	add("Checks", verdicts.String())
	add("Protected files", strings.Join(r.Protected, "\n"))
	add("Report", r.Report)
	for _, c := range r.Checks {
		if !c.Passed {
			add(fmt.Sprintf("Exit status %d", c.ExitCode), "$ "+strings.TrimSpace(c.Command)+"\n"+c.Output)
		}
	}
	for _, replay := range r.Replays {
		if !replay.Passed {
			add("Replay differences", replay.Run+"\n"+strings.Join(replay.Differences, "\n"))
		}
	}
	add("Patch", r.Patch)
	return all
}

// Markdown returns the evidence for a comment. All untrusted text is in code
// blocks that it cannot close, where no forge sees a mention, link or command.
func (r *Result) Markdown() string {
	var out strings.Builder
	for _, section := range r.Sections() {
		text := capture.Buffer{Limit: maxQuote}
		fmt.Fprint(&text, section.Text)
		quoted := strings.ToValidUTF8(string(text.Bytes()), "")
		longest, run := 2, 0
		for _, c := range quoted {
			if run++; c != '`' {
				run = 0
			}
			longest = max(longest, run)
		}
		fence, language := strings.Repeat("`", longest+1), "text"
		if section.Title == "Patch" {
			language = "diff"
		}
		block := fmt.Sprintf("\n**%s**\n\n%s%s\n%s\n%s\n", section.Title, fence, language, quoted, fence)
		if out.Len()+len(block) > maxComment {
			return out.String() + "\nThe rest is left out.\n"
		}
		out.WriteString(block)
	}
	return out.String()
}
