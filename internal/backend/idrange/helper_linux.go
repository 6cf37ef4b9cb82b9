package idrange

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// Run starts the program with a command for which it calls [Serve], and decodes the result into
// output unless that is nil. The files are its descriptors from 3 on.
func (h Helper) Run(ctx context.Context, command string, input, output any, files ...*os.File) error {
	var result, said bytes.Buffer
	cmd := exec.CommandContext(ctx, h.Program, command)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = []string{}, &result, &said, files
	if cmd.SysProcAttr = Unmapped(); h.Range.IsZero() {
		cmd.SysProcAttr.UidMappings, cmd.SysProcAttr.GidMappings = Blocks{}.Map(os.Geteuid()), Blocks{}.Map(os.Getegid())
	}
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Pdeathsig = true, syscall.SIGKILL
	runtime.LockOSThread() // the signal comes when the thread ends
	defer runtime.UnlockOSThread()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); ctx.Err() != nil && err != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrNoNamespace, err)
	}
	if !h.Range.IsZero() {
		err = h.Range.apply(cmd.Process.Pid, Lent().UIDs[0].First)
	}
	if err == nil {
		_ = json.NewEncoder(stdin).Encode(input) // if it has ended, its own words say why
	}
	stdin.Close()
	switch ended := cmd.Wait(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case ended != nil:
		return fmt.Errorf("%.1000s (%w)", bytes.TrimPrefix(bytes.TrimSpace(said.Bytes()), []byte("agentbox-guest: ")), ended)
	case output == nil:
		return nil
	}
	return json.Unmarshal(result.Bytes(), output)
}
