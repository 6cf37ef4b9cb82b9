//go:build integration && linux

package soak

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/network/secret"
)

func TestADisposableSandboxGoesWhateverBefallsIt(t *testing.T) {
	w := newWorld(t)
	w.soak(size(15, 100), []fault{killCLI, killGuest, w.fillDisk(), w.useUpInodes()}, func(f fault) {
		note := w.word()
		o := w.command("run --rm", f, "", "run", "shell", "--rm", "--", "sh", "-c", `sleep 1000 & echo $0 > ~/note && exec cat ~/note`, note)
		if w.freeDisk(); o.acknowledged() && o.stdout != note+"\n" {
			t.Fatalf("wrote %q, and read %q", note, o.stdout)
		}
	}, func() {})
}

// A register is a stored value. After a write that failed it may be the old one or the new.
type register struct{ value string }

func (r *register) verify(w *world, what, written string, o outcome, read string) {
	w.Helper()
	if read != written && (o.acknowledged() || read != r.value) {
		w.Fatalf("%s was %q, writing %q ended with status %d, and now it is %q", what, r.value, written, o.status, read)
	}
	r.value = read
}

func TestSecretsKeepWhatWasAcknowledged(t *testing.T) {
	w := newWorld(t)
	store := secret.StoreIn(filepath.Join(w.home, "config"))
	var token register
	read := func() string {
		query[any](w, "secret", "ls")
		stored, _, err := store.List() // no command shows a value
		if w.check(err); len(stored) == 0 {
			return ""
		}
		return stored[0].Value
	}
	set := func(f fault) {
		value := w.word()
		o := w.command("secret set", f, value, "secret", "set", "token", "--host", "api.test", "--env", "TOKEN")
		w.freeDisk()
		token.verify(w, "the secret", value, o, read())
	}
	remove := func(f fault) {
		o := w.command("secret rm", f, "", "secret", "rm", "token")
		w.freeDisk()
		token.verify(w, "the secret", "", o, read())
	}
	w.soak(size(15, 100), []fault{killCLI, w.fillDisk()}, func(f fault) {
		if token.value != "" && w.rand.IntN(4) == 0 {
			remove(f)
		} else {
			set(f)
		}
	}, func() { set(fault{}); remove(fault{}) })
}

func TestThePolicyKeepsWhatWasAcknowledged(t *testing.T) {
	w := newWorld(t)
	var policy register
	change := func(f fault, verb, host string, hosts []string) {
		o := w.command("policy "+verb, f, "", "policy", verb, host)
		w.freeDisk()
		policy.verify(w, "the policy", strings.Join(hosts, " "), o, strings.Join(w.rules(), " "))
	}
	w.soak(size(15, 100), []fault{killCLI, w.fillDisk()}, func(f fault) {
		if hosts, added := strings.Fields(policy.value), w.word()+".test"; len(hosts) < 5 {
			change(f, "deny", added, slices.Sorted(slices.Values(append(hosts, added))))
		} else {
			change(f, "rm", hosts[0], hosts[1:])
		}
	}, func() { w.ok("policy", "deny", "last.test"); w.ok("policy", "rm", "last.test") })
}

// rules returns what `policy ls` lists, sorted.
func (w *world) rules(flags ...string) (texts []string) {
	w.Helper()
	for _, r := range query[[]struct{ Rule string }](w, append([]string{"policy", "ls"}, flags...)...) {
		texts = append(texts, r.Rule)
	}
	slices.Sort(texts)
	return texts
}
