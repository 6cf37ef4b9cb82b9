package livegit

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/testenv/gitmix"
)

var (
	mixSeed  = flag.Uint64("mix-seed", 1, "the first seed of the random mix")
	mixRuns  = flag.Uint64("mix-runs", 1, "how many seeds the random mix takes")
	mixSteps = flag.Int("mix-steps", 30, "how many commands each run of the random mix has")
)

func TestARandomMixOnBothSidesLosesNothing(t *testing.T) {
	for seed := *mixSeed; seed < *mixSeed+*mixRuns; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			r := start(t, "")
			mix, random := gitmix.New(seed, true), rand.New(rand.NewPCG(seed, 1))
			sync := func() {
				notes, err := r.repo.Sync(t.Context(), r.pool)
				r.must(err)
				mix.Record(false, "sync"+quoteAll(notes)+"\n")
			}
			for range *mixSteps {
				if inside := random.IntN(5) < 3; inside {
					mix.Record(inside, r.inside("set +e; "+mix.Next(inside))+"\n")
				} else {
					mix.Record(inside, r.user("set +e; "+mix.Next(inside))+"\n")
				}
				switch random.IntN(6) {
				case 0:
				case 1:
					r.killSync(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
					sync()
				default:
					sync()
				}
			}
			_, err := r.tryFinish()
			r.must(err)
			r.must(os.RemoveAll(r.repo.dir))
			mix.Check(t, r.top)
		})
	}
}

func quoteAll(notes []string) (all string) {
	for _, note := range notes {
		all += " " + strconv.Quote(note)
	}
	return all
}

// killSync runs a Sync in another process, and kills that after a time unless it has ended.
func (r *rig) killSync(after time.Duration) {
	r.Helper()
	other := exec.Command(os.Args[0])
	other.Env = append(os.Environ(), syncVariable+"="+r.home)
	r.must(other.Start())
	defer time.AfterFunc(after, func() { _ = other.Process.Kill() }).Stop()
	if err := other.Wait(); err != nil && other.ProcessState.Exited() {
		r.Fatal(err)
	}
}

// The states here are those that a kill leaves between the steps of writeScript.
func TestAWriteThatWasCutShortIsCompleted(t *testing.T) {
	r := start(t, "")
	r.inside("commit a c")
	first, old, now := r.user("git rev-parse HEAD"), r.user("git rev-parse HEAD:a"), r.inside("git rev-parse HEAD:a")
	r.user("git add a c")
	p, err := begin(t.Context(), r.pool, r.repo.dir, nil)
	r.must(err)
	p.Writing = &journal{Started: time.Now(), Locks: []string{"refs/heads/main", "HEAD"}}
	p.AheadOf, p.Ahead = first, []change{
		{"a", version{0o100644, old}, version{0o100644, now}},
		{"c", version{}, version{0o100644, r.inside("git rev-parse HEAD:c")}},
	}
	r.must(p.save())
	r.must(os.Symlink(p.owner(), filepath.Join(r.top, ".git", "index.lock")))
	p.end()
	r.user("touch .git/refs/heads/main.lock .git/HEAD.lock")

	r.inside("git rm -q c; git commit -qm gone; commit a")
	r.sync()
	r.inStep("")
	r.equal(r.user("find .git -name '*.lock'"), "")
}
