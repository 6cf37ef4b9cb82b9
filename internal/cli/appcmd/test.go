package appcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/apps/suite"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

const (
	// resultsRoot has a folder for each of the last keptResults suites without --out.
	resultsRoot = ".agentbox/tests"
	keptResults = 10
	pageFile    = "report.html"
)

type tester struct {
	con        *console.Console
	common     replayFlags
	options    suite.Options
	junit, out string
	json       bool
}

func testCommand(con *console.Console) *cobra.Command {
	t := tester{con: con}
	cmd := &cobra.Command{
		Use:   "test [DIR...]",
		Short: "Replay every kept run below some folders",
		Long: `Find the kept runs below each DIR, or below the current folder, and replay them
in parallel. The result is one summary, and one page with the screens that
differ. The exit status is 1 if a test fails or is flaky.`,
		Example: `  agentbox test
  agentbox test tests --out results --junit results/junit.xml
  agentbox test tests/login --repeat 20
  agentbox test tests --update`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if len(dirs) == 0 {
				dirs = []string{"."}
			}
			return t.run(cmd.Context(), dirs)
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.IntVar(&t.options.Jobs, "jobs", min(runtime.GOMAXPROCS(0), 8), "run `N` replays at once")
	set.IntVar(&t.options.Repeat, "repeat", 1, "replay each test `N` times, and call it flaky if only some pass")
	set.BoolVar(&t.options.Update, "update", false, "accept what differs as the new expectation, unless the application crashes")
	set.StringVar(&t.junit, "junit", "", "write the results to `FILE` as JUnit XML")
	set.StringVar(&t.out, "out", "", "put "+pageFile+" and the replays' images and logs under `DIR`")
	set.BoolVar(&t.json, "json", false, "print the summary as JSON")
	t.common.add(set)
	return cmd
}

func (t *tester) run(ctx context.Context, dirs []string) (err error) {
	o := t.options
	if err := o.Check(); err != nil {
		return err
	}
	if o.Sandbox, err = sandboxOptions(t.con, &t.common.Flags); err != nil {
		return err
	}
	if o.KitArgs, o.Sandbox.Hidden, err = t.common.kits.ReadArgs(t.con.Notify); err != nil {
		return err
	}
	tests, err := suite.Find(dirs, t.con.Warn)
	if err != nil {
		return err
	}
	results, err := t.resultsFolder()
	if err != nil {
		return fault.Hint(fault.Inputf("make a folder for the results: %w", err), "name one that you can write to with --out")
	}
	// By default replays go to their test's folder, for `agentbox view`, but that keeps too few for --repeat.
	if t.out != "" || o.Repeat > 1 {
		o.Root = results
	}
	if o.Sandbox.Pool, err = options.Pool(ctx, t.con, t.common.Provider); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.Sandbox.Pool.Close()) }()

	if !t.json {
		o.OnResult = func(r suite.Result) { printResult(t.con.Out, r) }
	}
	summary, err := suite.Run(ctx, tests, o)
	if err != nil {
		return err
	}
	summary.Page = filepath.Join(results, pageFile)
	return t.report(summary)
}

// resultsFolder makes the folder for the page.
func (t *tester) resultsFolder() (string, error) {
	if t.out != "" {
		return t.out, os.MkdirAll(t.out, 0o777)
	}
	if err := os.MkdirAll(resultsRoot, 0o700); err != nil {
		return "", err
	}
	if err := writeResult(filepath.Join(resultsRoot, ".gitignore"), []byte("*\n")); err != nil {
		return "", err
	}
	older, _ := filepath.Glob(filepath.Join(resultsRoot, "[0-9]*-*-*"))
	for _, dir := range older[:max(len(older)-keptResults+1, 0)] {
		_ = os.RemoveAll(dir) // what cannot be removed stays
	}
	return os.MkdirTemp(resultsRoot, time.Now().UTC().Format("20060102-150405-"))
}

// report prints the summary first, so that a file that cannot be written does not lose it.
func (t *tester) report(summary *suite.Summary) (err error) {
	if t.json {
		err = t.con.JSON(summary)
	} else {
		err = printSummary(t.con.Out, summary)
	}
	if err != nil {
		return err
	}
	if err := writeResult(summary.Page, summary.HTML()); err != nil {
		return err
	}
	if t.junit != "" {
		xml, err := summary.JUnit()
		if err != nil {
			return err
		}
		if err := writeResult(t.junit, xml); err != nil {
			return err
		}
	}
	if !summary.Passed {
		return fault.Exit(summary.ExitStatus(), nil)
	}
	return nil
}

func printResult(w io.Writer, r suite.Result) {
	line := fmt.Sprintf("%-8s %-40s %5.1fs  %s", r.Status, r.Name, r.Seconds, r.Tally())
	fmt.Fprintln(w, fault.Printable(strings.TrimSpace(line)))
}

// printSummary prints what follows the tests' own lines.
func printSummary(w io.Writer, summary *suite.Summary) error {
	var b strings.Builder
	for _, r := range summary.Tests {
		if !r.Status.Fails() {
			continue
		}
		fmt.Fprintf(&b, "\n%s %s: %s\n", r.Status, r.Name, r.Reason)
		if r.Report != nil && !r.Report.Passed {
			b.WriteString(whereToLook(r.Report))
		}
		for _, hint := range r.Hints {
			fmt.Fprintf(&b, "  hint: %s\n", hint)
		}
	}
	took := summary.FinishedAt.Sub(summary.StartedAt).Seconds()
	fmt.Fprintf(&b, "\n%s in %.1fs: %s\npage: %s\n", plural.Count(len(summary.Tests), "test"), took, summary.Totals(), summary.Page)
	_, err := io.WriteString(w, fault.Printable(b.String()))
	return err
}
