// Package taskcmd is `agentbox task`: one task on a local repository, and those of a server.
package taskcmd

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/task"
	"github.com/agentbox/agentbox/internal/service/task/queue"
)

// Commands returns the command task.
func Commands(con *console.Console) []*cobra.Command {
	cmd := &cobra.Command{
		Use: "task", Short: "Review and check a commit, or see a server's tasks",
		Example: "  agentbox task run\n  agentbox task ls",
	}
	cmd.AddCommand(runCommand(con),
		remote(con, &cobra.Command{Use: "ls", Short: "List a server's newest tasks", Example: "  agentbox task ls --server http://127.0.0.1:8780", Args: cobra.NoArgs},
			http.MethodGet, "", func(tasks []queue.Task) error {
				rows := [][]string{{"ID", "PULL REQUEST", "COMMIT", "STATE", "CREATED", "SUMMARY"}}
				for _, t := range tasks {
					rows = append(rows, []string{t.ID, t.PullRequest.String(), fmt.Sprintf("%.8s", t.PullRequest.HeadSHA), string(t.State), t.Created.Local().Format(time.DateTime), t.Summary})
				}
				return con.Table(rows)
			}),
		remote(con, &cobra.Command{Use: "show ID", Short: "Show a server's task with its evidence", Example: "  agentbox task show k3v9\n  agentbox task show k3v9 --json | jq -j .result.patch | git apply", Args: cobra.ExactArgs(1)},
			http.MethodGet, "", func(t queue.Task) error { return show(con, t) }),
		remote(con, &cobra.Command{Use: "cancel ID", Short: "Cancel a server's task", Example: "  agentbox task cancel k3v9", Args: cobra.ExactArgs(1)},
			http.MethodPost, "/cancel", func(t queue.Task) error { return show(con, t) }),
	)
	return []*cobra.Command{cmd}
}

// remote makes cmd one call of the server's API.
func remote[T any](con *console.Console, cmd *cobra.Command, method, suffix string, print func(T) error) *cobra.Command {
	address := cmd.Flags().String("server", "", "the server's `URL` (default: $AGENTBOX_SERVER)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := client.New(client.Config{URL: *address})
		if err != nil {
			return err
		}
		defer c.Close()
		path := "/v1/tasks"
		for _, id := range args {
			path += "/" + url.PathEscape(id) + suffix
		}
		var reply T
		if err := c.Do(cmd.Context(), method, path, nil, &reply); err != nil {
			return err
		}
		if *asJSON {
			return con.JSON(reply)
		}
		return print(reply)
	}
	return cmd
}

func show(con *console.Console, t queue.Task) error {
	heading := fmt.Sprintf("Task %s on %v at %.8s, for %s\n\n", t.ID, t.PullRequest, t.PullRequest.HeadSHA, t.Author)
	var result task.Result
	if t.Result != nil {
		result = *t.Result
	}
	result.State, result.Summary = t.State, t.Summary
	return printResult(con, heading, &result)
}

func printResult(con *console.Console, heading string, r *task.Result) error {
	text := heading
	for _, section := range r.Sections() {
		text += section.Title + "\n  " + strings.ReplaceAll(section.Text, "\n", "\n  ") + "\n\n"
	}
	_, err := fmt.Fprintln(con.Out, fault.Printable(strings.TrimSuffix(text+string(r.State)+": "+r.Summary, ": ")))
	return err
}
