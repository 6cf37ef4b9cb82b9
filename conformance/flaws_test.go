//go:build linux

package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentbox/agentbox"
)

const adapterSecret = "canary-in-the-adapter"

// A flawed provider is a sound one but for the fields that are set.
type flawed struct {
	agentbox.Provider
	spec    func(*agentbox.Spec)
	create  func(context.Context, agentbox.Spec) (agentbox.Sandbox, error)
	destroy func(context.Context, string) error
	list    func(context.Context, string) ([]agentbox.Listing, error)
}

func (f flawed) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	if spec.Env, spec.Mounts = slices.Clone(spec.Env), slices.Clone(spec.Mounts); f.spec != nil {
		f.spec(&spec)
	}
	if f.create != nil {
		return f.create(ctx, spec)
	}
	return f.Provider.Create(ctx, spec)
}

func (f flawed) Destroy(ctx context.Context, id string) error {
	if f.destroy != nil {
		return f.destroy(ctx, id)
	}
	return f.Provider.Destroy(ctx, id)
}

func (f flawed) List(ctx context.Context, owner string) ([]agentbox.Listing, error) {
	if f.list != nil {
		return f.list(ctx, owner)
	}
	return f.Provider.List(ctx, owner)
}

// A flawedPool changes each request, or leaves out the sweep.
type flawedPool struct {
	Pool
	request func(*agentbox.Request)
	idle    bool
}

func (p flawedPool) Acquire(ctx context.Context, request agentbox.Request) (*agentbox.Lease, error) {
	if p.request != nil {
		p.request(&request)
	}
	return p.Pool.Acquire(ctx, request)
}

func (p flawedPool) Sweep(ctx context.Context) error {
	if p.idle {
		return nil
	}
	return p.Pool.Sweep(ctx)
}

// A flaw spoils a sound subject.
type flaw func(*Subject)

func inSpec(change func(*agentbox.Spec)) flaw {
	return func(s *Subject) { s.Provider = flawed{Provider: s.Provider, spec: change} }
}

func inConfig(change func(*agentbox.Config)) flaw {
	return func(s *Subject) {
		s.Open = func(config agentbox.Config) (Pool, error) {
			change(&config)
			return agentbox.NewPool(config)
		}
	}
}

func inPool(p flawedPool) flaw {
	return func(s *Subject) {
		s.Open = func(config agentbox.Config) (_ Pool, err error) {
			p := p
			p.Pool, err = agentbox.NewPool(config)
			return p, err
		}
	}
}

func inRequest(change func(*agentbox.Request)) flaw { return inPool(flawedPool{request: change}) }

func passesHostVariables(spec *agentbox.Spec) {
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "AGENTBOX_PROOF_") {
			spec.Env = append(spec.Env, variable)
		}
	}
}

func quotesResponses(s *Subject) {
	sound := s.Provider
	s.Provider = flawed{Provider: sound, create: func(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
		sandbox, err := sound.Create(ctx, spec)
		if err != nil {
			err = fmt.Errorf(`%w: {"token": %q}`, err, adapterSecret)
		}
		return sandbox, err
	}}
}

func hidesCredential(r *agentbox.Request) {
	if _, address, ok := strings.Cut(r.Repository, "@"); ok {
		r.Repository = "http://" + address
	}
}

func mountsWritable(spec *agentbox.Spec) {
	for i, m := range spec.Mounts {
		if m.Target == agentbox.DefaultDir {
			spec.Mounts[i].Access = agentbox.ReadWrite
		}
	}
}

// showsHost mounts the folder of the run that is under way at its own path.
func showsHost(s *Subject) {
	home := s.Home
	inSpec(func(spec *agentbox.Spec) {
		secrets, _ := filepath.Glob(filepath.Join(home, "state/proofs/*/*/*/secret"))
		for _, secret := range secrets {
			spec.Mounts = append(spec.Mounts, agentbox.Mount{Source: filepath.Dir(secret), Target: filepath.Dir(secret), Access: agentbox.ReadOnly})
		}
	})(s)
}

func gitStatus(dir string) {
	if dir != "" {
		_ = exec.Command("git", "-C", dir, "--git-dir=.git", "status").Run()
	}
}

// inspectsOnHost runs the host's git on a checkout that a sandbox has had.
func inspectsOnHost(s *Subject) {
	var checkouts sync.Map
	sound := s.Provider
	s.Provider = flawed{
		Provider: sound,
		spec: func(spec *agentbox.Spec) {
			if len(spec.Mounts) == 1 {
				checkouts.Store(spec.ID, spec.Mounts[0].Source)
			}
		},
		destroy: func(ctx context.Context, id string) error {
			if dir, ok := checkouts.Load(id); ok {
				gitStatus(dir.(string))
			}
			return sound.Destroy(ctx, id)
		},
	}
}

func failsWhenGone(s *Subject) {
	var destroyed sync.Map
	sound := s.Provider
	s.Provider = flawed{Provider: sound, destroy: func(ctx context.Context, id string) error {
		if _, again := destroyed.LoadOrStore(id, nil); again {
			return errors.New("no such sandbox")
		}
		return sound.Destroy(ctx, id)
	}}
}

// hidesFailedStops makes the pool take every attempt for a success.
func hidesFailedStops(config *agentbox.Config) {
	sound := config.Provider
	config.Provider = flawed{Provider: sound, destroy: func(ctx context.Context, id string) error {
		_ = sound.Destroy(ctx, id)
		return nil
	}}
}

// ignoresOwner lists the sandboxes of all the owners that it has seen.
func ignoresOwner(s *Subject) {
	var owners sync.Map
	sound := s.Provider
	s.Provider = flawed{
		Provider: sound,
		spec:     func(spec *agentbox.Spec) { owners.Store(spec.Owner, nil) },
		list: func(ctx context.Context, _ string) (all []agentbox.Listing, _ error) {
			for owner := range owners.Range {
				some, _ := sound.List(ctx, owner.(string))
				all = append(all, some...)
			}
			return all, nil
		},
	}
}

// ownHome gives each pool a store of its own, so that none sees another's leases.
func ownHome(config *agentbox.Config) {
	config.Home = filepath.Join(config.Home, canary())
}

// losesTimeouts keeps each command's timeout from the guest.
func losesTimeouts(s *Subject) {
	sound := s.Provider
	s.Provider = flawed{Provider: sound, create: func(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
		sandbox, err := sound.Create(ctx, spec)
		if err == nil {
			sandbox.Stream = &rewriter{ReadWriteCloser: sandbox.Stream}
		}
		return sandbox, err
	}}
}

type rewriter struct{ io.ReadWriteCloser }

func (r *rewriter) Write(p []byte) (int, error) {
	return r.ReadWriteCloser.Write([]byte(strings.ReplaceAll(string(p), `"timeout":`, `"ignored":`)))
}

func suggestWrites(r *agentbox.Request) {
	if r.Mode == agentbox.Suggest {
		r.Mode = agentbox.Fix
	}
}

// neverDestroys only stops a sandbox, which leaves it listed.
func neverDestroys(s *Subject) {
	s.Provider = flawed{Provider: s.Provider, destroy: s.Provider.Stop}
}

// leavesOut drops the mounts at a path of a live folder, so that the host's own files show there.
func leavesOut(suffix string) func(*agentbox.Spec) {
	return func(spec *agentbox.Spec) {
		if hasLiveFolder(spec) {
			spec.Mounts = slices.DeleteFunc(spec.Mounts, func(m agentbox.Mount) bool { return strings.Contains(m.Target, liveSuffix+suffix) })
		}
	}
}

func mountsPlainly(spec *agentbox.Spec) { leavesOut("/")(spec) }

// hasLiveFolder tells the sandbox of a check from the throwaway ones in which git runs.
func hasLiveFolder(spec *agentbox.Spec) bool {
	return slices.ContainsFunc(spec.Mounts, func(m agentbox.Mount) bool { return strings.HasSuffix(m.Source, liveSuffix) })
}

func keepsGitInside(spec *agentbox.Spec) {
	for i, m := range spec.Mounts {
		if hasLiveFolder(spec) && strings.HasSuffix(m.Target, liveSuffix+"/.git") {
			spec.Mounts[i].Access = agentbox.CopyOnWrite
		}
	}
}

// showsCheckpoints mounts those of the check's home at their own path.
func showsCheckpoints(spec *agentbox.Spec) {
	for _, m := range spec.Mounts {
		if home, _, ok := strings.Cut(m.Source, homeSuffix+"/state/"); ok {
			dir := home + homeSuffix + "/state/checkpoints"
			_ = os.MkdirAll(dir, 0o700) // or else the sandbox does not start
			spec.Mounts = append(spec.Mounts, agentbox.Mount{Source: dir, Target: dir, Access: agentbox.ReadWrite})
			return
		}
	}
}
