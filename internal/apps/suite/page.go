package suite

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

const (
	// maxPage is the size beyond which the page takes no more pictures.
	maxPage = 64 << 20
	// maxLog is how much of the end of a log the page shows.
	maxLog = 4 << 10
)

//go:embed page.css
var style string

// A page is HTML that is being written. It is not an html/template, since linking that keeps
// every exported method of every type in the program.
type page struct{ bytes.Buffer }

// add appends markup, replacing each %s with one of texts, escaped.
func (p *page) add(markup string, texts ...string) {
	escaped := make([]any, len(texts))
	for i, text := range texts {
		escaped[i] = html.EscapeString(fault.Printable(text))
	}
	fmt.Fprintf(p, markup, escaped...)
}

// HTML returns the summary as one page that needs no other file and no script.
// The tests that failed come first.
func (s *Summary) HTML() []byte {
	var p page
	sum := sha256.Sum256([]byte(style))
	p.add(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'sha256-%s'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>agentbox test: %s</title>
`, base64.StdEncoding.EncodeToString(sum[:]), s.Totals())
	p.WriteString("<style>" + style + "</style>\n")
	p.add("<header><h1>%s</h1><p>agentbox test, %s, in %s</p></header>\n",
		s.Totals(), s.StartedAt.Format("2006-01-02 15:04 MST"), s.FinishedAt.Sub(s.StartedAt).Round(100*time.Millisecond).String())
	for _, status := range statuses {
		for _, r := range s.Tests {
			if r.Status == status {
				p.addTest(r)
			}
		}
	}
	return p.Bytes()
}

func (p *page) addTest(r Result) {
	open := ""
	if r.Status != Passed {
		open = " open"
	}
	p.add(`<details class="test %s"%s><summary><b>%s</b><h2>%s</h2><span>%s</span><span>%s</span></summary>`+"\n",
		string(r.Status), open, string(r.Status), r.Name, r.Tally(), fmt.Sprintf("%.1fs", r.Seconds))
	defer p.add("</details>\n")
	if r.Reason != "" {
		p.add(`<pre class="reason">%s</pre>`, strings.Join(slices.Concat([]string{r.Reason}, r.Hints), "\nhint: "))
	}
	if r.Report == nil {
		return
	}
	folder := &trace.Trace{Dir: r.Report.Dir}
	for i, f := range r.Report.Frames {
		if &r.Report.Frames[i] == r.Report.FirstFailure() || f.Verdict == trace.Updated {
			p.addPictures(folder, f)
		}
	}
	for _, line := range r.Report.Drift {
		p.add("<p>Drift: %s</p>", line)
	}
	p.add("<table>")
	const row = `<tr class="%s"><td>%s<td>%s<td>%s<td>%s` + "\n"
	for _, f := range r.Report.Frames {
		note := f.Reason
		if note == "" && f.Masked > 0 {
			note = fmt.Sprintf("%.2f%% masked", 100*f.Masked)
		}
		p.add(row, string(f.Verdict), fmt.Sprint(f.Step), string(f.Verdict), f.Name, firstLine(note))
	}
	for _, c := range r.Report.Checks {
		p.add(row, string(c.Verdict), "", string(c.Verdict), c.Name, firstLine(c.Reason))
	}
	p.add("</table>\n")
	if !r.Report.Passed {
		p.addLog(folder, trace.StdoutFile)
		p.addLog(folder, trace.StderrFile)
	}
}

// addPictures shows a frame three ways. A click on one makes it as wide as the page.
func (p *page) addPictures(folder *trace.Trace, f trace.Frame) {
	if f.Diff == "" {
		return
	}
	p.add(`<h3>Step %s: %s</h3><div class="pictures">`, fmt.Sprint(f.Step), f.Name)
	for _, picture := range [][2]string{{"Expected", f.Expected}, {"Actual", f.Actual}, {"Difference: red differs, blue is masked", f.Diff}} {
		caption, name := picture[0], picture[1]
		switch png, err := folder.ReadFile(name); {
		case err != nil:
			p.add("<p>%s</p>", err.Error())
		case p.Len()+len(png)*4/3 > maxPage:
			p.add("<p>The page is full. See %s in %s.</p>", name, folder.Dir)
		default:
			p.add(`<label><input type="checkbox">%s<img alt="%s" src="data:image/png;base64,%s"></label>`,
				caption, caption, base64.StdEncoding.EncodeToString(png))
		}
	}
	p.add("</div>\n")
}

func (p *page) addLog(folder *trace.Trace, name string) {
	if log, err := folder.ReadFile(name); err == nil && len(log) > 0 {
		p.add("<details><summary>The end of the replay's %s</summary><pre>%s</pre></details>\n",
			name, strings.ToValidUTF8(string(log[max(len(log)-maxLog, 0):]), ""))
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
