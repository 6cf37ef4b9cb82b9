package meshcmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/audit"
)

func auditCommand(con *console.Console) *cobra.Command {
	var filter audit.Filter
	var labels, head string
	var since time.Duration
	var verify bool
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show or verify the record of enrolments, admin changes and calls",
		Long:  "Show or verify the record of enrolments, admin changes and calls. With --json each entry is one line.",
		Example: `  agentbox mesh audit --decision deny --since 1h
  agentbox mesh audit --labels team=ml --follow --json
  agentbox mesh audit --verify`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&filter.Node, "node", "", "only entries whose caller or provider has this `ID`, or prefix of one")
	flags.StringVar(&filter.Service, "service", "", "only this `SERVICE`")
	flags.StringVar(&filter.Tool, "tool", "", "only this `TOOL`")
	flags.StringVar(&filter.Event, "event", "", "only this `EVENT`: "+strings.Join(audit.Events(), ", "))
	flags.StringVar(&filter.Decision, "decision", "", "only `allow` or deny")
	flags.StringVar(&labels, "labels", "", "only nodes with the labels `K=V,K=V`")
	flags.DurationVar(&since, "since", 0, "only entries this recent")
	flags.IntVarP(&filter.Last, "last", "n", 0, "only the last `N` that match")
	flags.BoolVarP(&filter.Follow, "follow", "f", false, "go on printing entries as they come")
	flags.BoolVar(&verify, "verify", false, "check the whole log against its signed head; exit 1 if it was tampered with")
	flags.StringVar(&head, "head", "", "with --verify, also check that the log still holds the `SEQ:HASH` that an earlier --verify printed")
	for _, name := range []string{"node", "service", "tool", "event", "decision", "labels", "since", "last", "follow"} {
		cmd.MarkFlagsMutuallyExclusive("verify", name)
	}
	return adminCommand(con, cmd, func(ctx context.Context, in invocation) (err error) {
		switch filter.Labels, err = mesh.ParseLabels(labels); {
		case err != nil:
			return fault.Input(err)
		case verify:
			return verifyAudit(ctx, in, head)
		case head != "":
			return fault.Inputf("--head goes with --verify")
		case filter.Event != "" && !slices.Contains(audit.Events(), filter.Event):
			return fault.Inputf("--event %q is not one of %s", filter.Event, strings.Join(audit.Events(), ", "))
		case filter.Decision != "" && filter.Decision != audit.Allow && filter.Decision != audit.Deny:
			return fault.Inputf("--decision %q is neither allow nor deny", filter.Decision)
		case since < 0 || filter.Last < 0:
			return fault.Inputf("--since and --last cannot be negative")
		case since > 0:
			filter.Since = time.Now().Add(-since)
		}
		return in.Audit(ctx, filter, func(e audit.Entry) error {
			if in.json {
				return json.NewEncoder(con.Out).Encode(e)
			}
			_, err := fmt.Fprintln(con.Out, describe(e))
			return err
		})
	})
}

// describe returns e on one line. A value is quoted if it could be mistaken for more than one
// field.
func describe(e audit.Entry) string {
	line := fmt.Sprintf("%s  %-5s  %-12s", formatTime(e.Time), e.Decision, e.Event)
	for _, field := range [][2]string{
		{"by", e.Actor}, {"node", e.Node}, {"role", e.Role}, {"labels", e.Labels.String()}, {"service", e.Service}, {"tool", e.Tool},
		{"method", e.Method}, {"path", e.Path}, {"provider", e.Provider}, {"token", e.Token}, {"reason", e.Reason},
	} {
		name, value := field[0], field[1]
		if quoted := strconv.Quote(value); quoted != `"`+value+`"` || strings.Contains(value, " ") {
			value = quoted
		}
		if value != "" {
			line += " " + name + "=" + value
		}
	}
	return fault.Printable(line)
}

func verifyAudit(ctx context.Context, in invocation, head string) error {
	var seen audit.Link
	if _, err := fmt.Sscanf(head, "%d:%s", &seen.Seq, &seen.Hash); head != "" && (err != nil || seen.Seq < 1) {
		return fault.Inputf("--head %q is not SEQ:HASH", head)
	}
	report, err := in.VerifyAudit(ctx, seen)
	if err != nil {
		return err
	}
	if report.OK {
		return in.report(report, "the audit log is intact: %d entries, head %d:%s", report.Entries, report.Head.Last.Seq, report.Head.Last.Hash)
	}
	if in.json {
		err = in.con.JSON(report)
	}
	return fault.Exit(fault.StatusNo, errors.Join(fmt.Errorf("the audit log fails verification: %s", report.Problem), err))
}
