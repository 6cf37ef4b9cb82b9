package sandboxcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/checkpoint"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

type undoing struct {
	con         *console.Console
	to          string
	yes, asJSON bool
}

func undoCommand(con *console.Console) *cobra.Command {
	u := undoing{con: con}
	cmd := &cobra.Command{
		Use: "undo [NAME] [PATH...]", Short: "Take back what the last session did, or return to a checkpoint",
		Long: `Restores the files, the branches and the index that the last session changed, all
or none, after showing what it will do. Without NAME, that is the last session on
the current folder. With paths, it restores only those. An undo can itself be undone.

With the NAME of a sandbox that had clones and was removed, it brings that back.`,
		Example:           "  agentbox undo\n  agentbox undo --yes src/main.go\n  agentbox undo dev --to ready",
		ValidArgsFunction: completeNamesThenPaths(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			if u.to == "" && cmd.Flags().Changed("to") {
				return fault.Inputf("--to needs a checkpoint's ID or label")
			}
			store, r, err := u.request(args, cmd.ArgsLenAtDash())
			if err != nil {
				return err
			}
			return u.run(cmd.Context(), store, r)
		},
	}
	cmd.Flags().StringVar(&u.to, "to", "", "return to `CHECKPOINT`, an ID or a label from history")
	cmd.Flags().BoolVarP(&u.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&u.asJSON, "json", false, "print JSON")
	return cmd
}

func completeNamesThenPaths(con *console.Console) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, begun string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			names, _ = completeNames(con)(cmd, args, begun)
		}
		return names, cobra.ShellCompDirectiveDefault
	}
}

// request tells the name from the paths. dash is how many arguments come before "--", or -1.
func (u undoing) request(args []string, dash int) (*sandbox.Store, checkpoint.Request, error) {
	store, scope, err := openScope(u.con, nil)
	r := checkpoint.Request{Scope: scope, To: u.to, Paths: args}
	if err != nil {
		return nil, r, err
	}
	for _, arg := range args {
		if arg == "" {
			return nil, r, fault.Inputf("a name or a path is empty")
		}
	}
	if len(args) == 0 || dash == 0 || dash < 0 && !store.Knows(args[0]) {
		return store, r, nil
	}
	if _, err := os.Lstat(filepath.Join(scope.Dir, args[0])); err == nil && dash < 0 {
		if here, _ := store.FolderCheckpoints().History(scope); len(here) > 0 {
			return nil, r, fault.Hint(fault.Inputf("%s is both a sandbox and a path", args[0]), fmt.Sprintf("write `%[1]s --` for the sandbox, or `./%[1]s` for the path", args[0]))
		}
	}
	r.Scope.Sandbox, r.Paths = args[0], args[1:]
	return store, r, nil
}

func (u undoing) run(ctx context.Context, store *sandbox.Store, r checkpoint.Request) error {
	done := u.con.Busy("Comparing with the checkpoint")
	plan, err := store.PlanUndo(ctx, r)
	if done(); errors.Is(err, checkpoint.ErrNone) && r.Scope.Sandbox == "" && len(r.Paths) > 0 && !strings.Contains(r.Paths[0], "/") {
		return fault.Hint(err, fmt.Sprintf("there is no sandbox named %s either", r.Paths[0]))
	} else if err != nil {
		return err
	}
	result := struct {
		*sandbox.UndoPlan
		sandbox.Undone
		Done bool `json:"done"`
	}{UndoPlan: plan}
	if err := u.show(plan); err != nil {
		return err
	}
	if plan.Empty() {
		u.con.Notef("There is nothing to undo.")
	} else if err = u.ask(ctx, plan); err == nil {
		done := u.con.Busy("Restoring")
		result.Undone, err = store.Undo(ctx, plan)
		if done(); err != nil {
			return err
		}
		result.Done = true
		u.report(plan, result.Undone)
	}
	if u.asJSON {
		// Independent: a refusal prints the plan too.
		return errors.Join(err, u.con.JSON(result))
	}
	return err
}

func (u undoing) show(p *sandbox.UndoPlan) error {
	if c := p.Checkpoint; c != nil && !p.Plan.Empty() {
		u.con.Notef("Going back to %s.", describeCheckpoint(*c))
	}
	if c := p.OwnFiles; c != nil {
		u.con.Notef("The sandbox's own files and its clones go back to %s. If it is running, it is restarted.", c.Time.Local().Format(time.DateTime))
	}
	var rows [][]string
	for _, step := range p.Files {
		row := []string{step.Action, filetree.Quote(step.Path)}
		if step.To != "" {
			row[1] += " to " + filetree.Quote(step.To)
		}
		rows = append(rows, row)
	}
	for _, ref := range p.Refs {
		rows = append(rows, []string{refVerb(ref, "restore", "delete", "reset"), describeRef(ref, p.Checkpoint.Folders[0])})
	}
	for _, top := range p.Indexes {
		rows = append(rows, []string{"reset", "the index" + inRepository(top, p.Checkpoint.Folders[0])})
	}
	// With --json, a person who is to be asked must still see what about.
	list := u.con
	if u.asJSON {
		list = &console.Console{Out: u.con.Err}
	}
	if !u.asJSON || !u.yes && u.con.Interactive() {
		if err := list.Table(rows); err != nil {
			return err
		}
	}
	for _, note := range p.Notes {
		u.con.Notef("%s", note)
	}
	if p.Checkpoint != nil {
		noteLeftOut(u.con, *p.Checkpoint)
	}
	for _, step := range p.Files {
		if step.ChangedSince {
			u.con.Warn(fmt.Errorf("%q has changed since the session ended, and that change is undone too", step.Path))
		}
	}
	return nil
}

var errNotAgreed = fault.Exit(fault.StatusNo, errors.New("nothing was undone"))

func (u undoing) ask(ctx context.Context, p *sandbox.UndoPlan) error {
	if u.yes || p.Removed != nil { // which replaces nothing
		return nil
	}
	if !u.con.Interactive() {
		return fault.Hint(fmt.Errorf("%w: there is no terminal to ask on", errNotAgreed), "give --yes")
	}
	agreed, err := u.con.Confirm(ctx, "Undo this?")
	if err == nil && !agreed {
		return errNotAgreed
	}
	return err
}

func (u undoing) report(p *sandbox.UndoPlan, done sandbox.Undone) {
	if p.Removed != nil {
		u.con.Notef("Sandbox %s is back, stopped, with its clone of %s.", p.Sandbox, strings.Join(p.Removed.Clones, ", "))
		return
	}
	u.con.Notef("Undone. To take that back: agentbox undo %s", strings.TrimSpace(p.Sandbox+" --to "+done.Redo))
}

func describeCheckpoint(c checkpoint.Checkpoint) string {
	text := fmt.Sprintf("checkpoint %s of %s, taken at %s %s", c.ID, strings.Join(c.Folders, ", "), c.Time.Local().Format(time.DateTime), occasion(c))
	if c.Sandbox != "" {
		text += " in " + c.Sandbox
	}
	return text
}

// refVerb chooses the word for a ref that is new, gone or moved.
func refVerb(c checkpoint.RefChange, added, deleted, moved string) string {
	switch {
	case c.From == "":
		return added
	case c.To == "":
		return deleted
	}
	return moved
}

func describeRef(c checkpoint.RefChange, folder string) string {
	value := func(v string) string {
		if branch, symbolic := strings.CutPrefix(v, "ref: "); symbolic {
			return strings.TrimPrefix(branch, "refs/heads/")
		}
		return fmt.Sprintf("%.8s", v)
	}
	name := strings.Replace(c.Ref, "refs/heads/", "branch ", 1) + inRepository(c.Repository, folder)
	if c.From == "" || c.To == "" {
		return fmt.Sprintf("%s at %s", name, value(c.From+c.To))
	}
	return fmt.Sprintf("%s from %s to %s", name, value(c.From), value(c.To))
}

func inRepository(top, folder string) string {
	if top == folder {
		return ""
	}
	return " in " + filetree.Quote(strings.TrimPrefix(top, folder+"/"))
}
