package providertest

import (
	"errors"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
)

func limitClauses() []clause {
	return []clause{
		{"output past the cap keeps head and tail and counts the rest", outputIsCapped},
		{"running out of memory is reported, and the sandbox goes on", memoryRunsOut},
		{"running out of processes is reported, and the sandbox goes on", processesRunOut},
		{"a disk limit is enforced or refused", diskRunsOut},
	}
}

func outputIsCapped(b box) {
	b = b.lease(agentbox.Request{Limits: agentbox.Limits{Output: 12}})
	b.prints("exactly full", "printf 'exactly full'")
	r := b.run(script("seq 100000"))
	got := string(r.Stdout)
	if !strings.HasPrefix(got, "1\n2\n3\n") || !strings.HasSuffix(got, "00000\n") || !strings.Contains(got, "588883") || r.Dropped != 588883 {
		b.Errorf("of 588895 bytes, %q was kept and %d said to be dropped", got, r.Dropped)
	}
}

// failsWith checks why a script fails, and that the next failure is not blamed on the same.
func (b box) failsWith(want error, text string) {
	b.Helper()
	if err := b.run(script(text)).Err(); !errors.Is(err, want) {
		b.Errorf("got %v, want %v", err, want)
	}
	if r := b.run(script("exit 9")); r.ExitCode != 9 || errors.Is(r.Err(), want) {
		b.Errorf("the next command gave %v, want exit status 9", r.Err())
	}
}

func memoryRunsOut(b box) {
	b = b.lease(agentbox.Request{Limits: agentbox.Limits{Memory: 48 << 20}})
	b.failsWith(agentbox.ErrOutOfMemory, "dd if=/dev/zero of=/dev/null bs=96M count=1 iflag=fullblock")
	// Many small processes make the sandbox's own the largest, and so the likeliest victims.
	b.needOwnProcesses()
	crowd := script(`for i in {1..40}; do dd if=/dev/zero bs=2M count=1 2>&- | sleep 600 & done; wait -n`)
	crowd.Timeout = 2 * time.Second
	b.ok(b.start(b.ctx, crowd).killAfterEnd())
	b.prints("usable", "echo usable")
}

// killAfterEnd waits for the command, however it ends, and kills what it left.
func (d dialogue) killAfterEnd() error {
	d.result()
	return d.Kill(d.box.ctx)
}

func processesRunOut(b box) {
	request := agentbox.Request{Limits: agentbox.Limits{Processes: 24}}
	if b.refuses(request, agentbox.ErrUnenforceable) {
		return
	}
	b = b.lease(request)
	const fill = `perl -e '$| = 1; pipe R, W; for (1 .. 48) { $p = fork // last; $p or close W, <R>, exit } print "full\n"; <STDIN>; close W; 1 while wait > 0; exit 1'`
	d := b.start(b.ctx, script("exec "+fill))
	d.expect("full")
	// At the limit, files still work, and a command either starts or says why not.
	b.ok(b.WriteFile(b.ctx, "file", nil, 0o644))
	if _, err := b.Output(b.ctx, "true"); err != nil && !errors.Is(err, agentbox.ErrProcessLimit) {
		b.Errorf("at the limit, a command gave %v", err)
	}
	b.ok(d.Kill(b.ctx))
	b.failsWith(agentbox.ErrProcessLimit, fill)
}

func diskRunsOut(b box) {
	request := agentbox.Request{Limits: agentbox.Limits{Disk: 8 << 20}}
	if b.refuses(request, agentbox.ErrUnenforceable) {
		return
	}
	b = b.lease(request)
	b.asEachUser(func(b box) {
		for _, dir := range []string{".", "/tmp", "/var/tmp", "/home/agent"} {
			b.prints("full", `head -c 2M /dev/zero >"$1/small" || exit; head -c 9M /dev/zero >"$1/large" || echo full; rm "$1"/{small,large}`, dir)
		}
	})
}
