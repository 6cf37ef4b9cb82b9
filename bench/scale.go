//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/network/policy"
)

// scale checks that ten times the size costs about ten times. The usual sizes are
// large ones, so that a program's start does not hide how its work grows.
func scale(b *bench) error {
	// Independent measurements.
	return errors.Join(b.scaleRuns(), b.scalePolicy(), b.scaleKits(), b.scaleAudit())
}

// sizes returns the usual size and ten times that.
func (b *bench) sizes(usual int) [2]int {
	if b.quick {
		usual = max(2, usual/100)
	}
	return [2]int{usual, 10 * usual}
}

// tenfold times a job at both sizes, and prints the row. With rounds of 0 it is
// done just once at each, for a job that is long or that builds what others need.
func (b *bench) tenfold(figure string, sizes [2]int, rounds int, job func(n int) contender) error {
	both, took := []contender{job(sizes[0]), job(sizes[1])}, make([]samples, 2)
	var err error
	if rounds > 0 {
		took, err = b.sample(rounds, both...)
	}
	for i := 0; rounds == 0 && i < len(both) && err == nil; i++ {
		began := time.Now()
		err = both[i].do()
		took[i] = samples{time.Since(began)}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", figure, err)
	}
	ratio := float64(took[1].median()) / float64(took[0].median())
	b.report(fmt.Sprintf("%s: %d, then %d", figure, sizes[0], sizes[1]),
		fmt.Sprintf("%v, then %v: %.1fx", took[0], took[1], ratio), "about 10x: at most 12x", ratio <= 12)
	return nil
}

// place returns the folder that holds one kind of data at one size.
func (b *bench) place(kind string, n int) string {
	return filepath.Join(b.dir, "scale", fmt.Sprint(kind, n))
}

// inPlace returns the job of running agentbox in that folder.
func (b *bench) inPlace(kind string, args ...string) func(n int) contender {
	return func(n int) contender {
		return contender{do: b.command("env", append([]string{"-C", b.place(kind, n), b.program}, args...)...)}
	}
}

// writeFile writes a file, and makes its folder first.
func writeFile(name, content string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(content), 0o644)
}

func (b *bench) scalePolicy() error {
	sizes := b.sizes(2000)
	for _, n := range sizes {
		var rules strings.Builder
		for i := range n / 4 {
			fmt.Fprintf(&rules, "allow host%[1]d.test\nallow *.zone%[1]d.test:443\ndeny 10.%d.%d.0/24\nallow GET api.test /v%[1]d/**\n", i, i/256, i%256)
		}
		if err := writeFile(string(policy.FileIn(b.place("policy", n)+"/config")), rules.String()); err != nil {
			return err
		}
	}
	job := func(args ...string) func(int) contender {
		return func(n int) contender {
			return contender{do: b.command("env", append([]string{"AGENTBOX_HOME=" + b.place("policy", n), b.program, "policy"}, args...)...)}
		}
	}
	// Independent measurements.
	return errors.Join(
		b.tenfold("`policy check` of a request, by rules", sizes, 9, job("check", "https://api.test/v1/a")),
		b.tenfold("`policy ls`, by rules", sizes, 9, job("ls")),
		b.tenfold("`policy allow`, by rules", sizes, 9, job("allow", "new.test")))
}

func (b *bench) scaleAudit() error {
	sizes := b.sizes(1000)
	return b.mesh(func(small *testMesh) error {
		return b.mesh(func(large *testMesh) error {
			planes := map[int]*testMesh{sizes[0]: small, sizes[1]: large}
			err := b.tenfold("Audited `mesh token create` calls, 32 at a time", sizes, 0, func(n int) contender {
				return contender{do: func() error { return planes[n].createTokens(n) }}
			})
			if err != nil {
				return err
			}
			job := func(flag string) func(int) contender {
				return func(n int) contender {
					return contender{do: b.agentbox("mesh", "audit", "--data-dir", planes[n].dir, flag)}
				}
			}
			// Independent measurements.
			return errors.Join(
				b.tenfold("`mesh audit --json`, by rows", sizes, 5, job("--json")),
				b.tenfold("`mesh audit --verify`, by rows", sizes, 5, job("--verify")))
		})
	})
}

func (m *testMesh) createTokens(n int) error {
	var calls errgroup.Group
	calls.SetLimit(32)
	for range n {
		calls.Go(func() error {
			_, err := m.admin.CreateToken(m.ctx, admin.TokenRequest{Role: "any"})
			return err
		})
	}
	return calls.Wait()
}
