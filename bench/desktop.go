//go:build linux

package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

// peerDesktop starts the same server and window manager from the same files, waits
// for each by events, and then has Openbox run the script in $0.
const peerDesktop = `export DISPLAY=:0; mkfifo /tmp/ready /tmp/managed
Xvfb :0 -screen 0 1280x800x24 -extension GLX -nolisten tcp -noreset -displayfd 3 3>/tmp/ready &
read _ </tmp/ready
openbox --sm-disable --startup "sh -c 'echo >/tmp/managed'" &
read _ </tmp/managed
eval "$0"`

func desktops(b *bench) error {
	mover, err := testenv.Build("examples/mover")
	if err != nil {
		return err
	}
	painter, err := testenv.Build("bench/testdata/painter")
	if err != nil {
		return err
	}
	noDocker := b.docker("desktop", agentbox.Image{Desktop: true, Packages: []string{"scrot", "xdotool"}})
	// Independent measurements.
	return errors.Join(b.firstScreenshot(mover, noDocker), b.busyDesktop(painter, noDocker))
}

// container starts the peer's desktop with program as /program, and returns when
// script has printed a line.
func (b *bench) container(program, script string) (stop func() error, err error) {
	cmd := exec.CommandContext(b.ctx, "docker", "run", "--rm", "--interactive", "--name", "desktop", "--network", "none",
		"--volume", program+":/program:ro", "desktop", "timeout", "60", "sh", "-c", peerDesktop, script)
	stdin, _ := cmd.StdinPipe() // neither fails before Start
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() error { return errors.Join(stdin.Close(), cmd.Wait()) }
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		return nil, fmt.Errorf("start the peer's desktop: %w", cmp.Or(stop(), err))
	}
	return stop, nil
}

// desktop starts ours with program as /program.
func (b *bench) desktop(program string, streams agentbox.Streams) (*agentbox.Lease, *agentbox.Desktop, error) {
	lease, err := b.pool.Acquire(b.ctx, agentbox.Request{Image: agentbox.Image{Desktop: true}, Mounts: []agentbox.Mount{{Source: program, Target: "/program"}}})
	if err != nil {
		return nil, nil, err
	}
	desktop, err := lease.Runner().Desktop(b.ctx, agentbox.DesktopOptions{NoGL: true})
	if err == nil {
		_, err = lease.Runner().Start(b.ctx, agentbox.Command{Args: []string{"/program"}, Streams: streams})
	}
	return lease, desktop, err
}

func (b *bench) firstScreenshot(mover string, noDocker error) error {
	var finish func() error
	after := func() error { return finish() }
	peer := contender{name: "Docker, Xvfb, Openbox, scrot", missing: noDocker, after: after, do: func() (err error) {
		// xdotool's own --sync looks only twice a second.
		finish, err = b.container(mover, `/program & until xdotool search --onlyvisible --name Mover >/dev/null; do :; done; scrot /tmp/first.png && echo`)
		return err
	}}
	err := b.compare("`Pool.Acquire` to a first screenshot of mover", 9, timesFaster(4), contender{after: after, do: func() error {
		lease, desktop, err := b.desktop(mover, agentbox.Streams{})
		if err != nil {
			return err
		}
		finish = func() error { return lease.Release(b.ctx) }
		if _, err = desktop.WaitWindow(b.ctx, "Mover"); err == nil {
			_, err = desktop.Screenshot(b.ctx)
		}
		return err
	}}, peer)
	if err != nil {
		return err
	}

	work := b.dir + "/work/"
	if err := inOrder(
		b.command("mkdir", "mover"),
		b.command("cp", mover, testenv.Root()+"/examples/mover/agentbox.json", "mover"),
		func() error { return writeFile(work+"done.jsonl", `{"type":"done","success":true}`) },
	); err != nil {
		return err
	}
	return b.compare("`run ./mover` to its first screenshot, settled and on disk", 9, timesFaster(3), contender{after: after, do: func() error {
		ended := make(chan error, 1)
		go func() {
			ended <- b.agentbox("run", "./mover", "--task", "Look", "--agent", "script", "--script", "done.jsonl")()
		}()
		finish = func() error { return errors.Join(<-ended, os.RemoveAll(work+trace.Root)) }
		for len(ended) == 0 {
			if found, _ := filepath.Glob(work + trace.Root + "/*/screenshots/0001.png"); len(found) > 0 {
				break
			}
			time.Sleep(time.Millisecond)
		}
		return nil
	}}, peer)
}

func (b *bench) busyDesktop(painter string, noDocker error) error {
	orders, order := io.Pipe()
	answers, answer := io.Pipe()
	defer order.Close()
	lease, desktop, err := b.desktop(painter, agentbox.Streams{Stdin: orders, Stdout: answer})
	if err != nil {
		return err
	}
	defer lease.Release(b.ctx) //nolint:errcheck // closing the pool reports it
	painted := func() error { _, err := answers.Read(make([]byte, 1)); return err }
	if err := painted(); err != nil {
		return err
	}
	if noDocker == nil {
		stop, err := b.container(painter, "/program")
		if err != nil {
			return err
		}
		defer stop() //nolint:errcheck // the engine goes anyway
	}
	inPeer := func(name string, args ...string) contender {
		return contender{name: "`docker exec " + name + "`", missing: noDocker, do: b.command("docker", append([]string{"exec", "-e", "DISPLAY=:0", "desktop", name}, args...)...)}
	}
	// screenshot takes one, and then has that many rows redrawn for the next.
	screenshot := func(rows int) contender {
		return contender{
			do:    func() error { _, err := desktop.Screenshot(b.ctx); return err },
			after: func() error { fmt.Fprintln(order, rows); return painted() },
		}
	}
	down := false
	key := contender{do: func() error {
		down = !down
		return desktop.Act(b.ctx, action.Action{Type: map[bool]action.Type{true: action.KeyDown, false: action.KeyUp}[down], Key: "a"})
	}}
	var text []rune
	typing := contender{do: func() error { // a new thousand each time
		for first := len(text); len(text) < first+1000; {
			text = append(text, '一'+rune(len(text)))
		}
		return desktop.Act(b.ctx, action.Action{Type: action.TypeText, Text: string(text[len(text)-1000:])})
	}, after: screenshot(16).after} // as a program would show them

	// Independent measurements.
	return errors.Join(
		b.compare("A busy 1280x800 screenshot as PNG, every row changed", 21, timesFaster(9), screenshot(800), inPeer("scrot", "--overwrite", "/tmp/busy.png")),
		b.compareTenth("The same with a tenth of the rows changed", screenshot(80), screenshot(800)),
		b.alone("The same with nothing changed", 201, time.Millisecond, screenshot(0)),
		b.compare("One key event", 21, timesFaster(100), key, inPeer("xdotool", "keydown", "a")),
		b.alone("Typing 1,000 different Chinese characters", 5, time.Second, typing),
	)
}

// compareTenth times a tenth of a job after the whole. They cannot alternate, since each
// prepares its own next round.
func (b *bench) compareTenth(figure string, tenth, whole contender) error {
	all, err := b.sample(21, whole)
	if err != nil {
		return err
	}
	part, err := b.sample(21, tenth)
	if err == nil {
		share := float64(part[0].median()) / float64(all[0].median())
		b.report(figure, fmt.Sprintf("%v, %.0f%% of the whole", part[0], 100*share), "at most 25%", share <= 0.25)
	}
	return err
}

// alone times a job that has no peer.
func (b *bench) alone(figure string, rounds int, limit time.Duration, job contender) error {
	samples, err := b.sample(rounds, job)
	if err == nil {
		b.report(figure, samples[0].String(), "under "+milliseconds(limit), samples[0].median() < limit)
	}
	return err
}
