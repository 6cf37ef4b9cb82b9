package agentbox_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

// repository makes, in a sandbox, a repository of two commits and a linked worktree at the first.
func repository(t *testing.T, pool *agentbox.Pool) string {
	dir := t.TempDir()
	lease := testenv.Acquire(t, pool, agentbox.Request{Dir: dir, Mounts: []agentbox.Mount{{Source: dir, Target: dir, Access: agentbox.ReadWrite}}})
	testenv.Sh(t, lease.Runner(), `
		git config --global user.name Test; git config --global user.email test@localhost
		git init -q main; cd main
		echo one >a; echo gone >b; echo '*.log' >.gitignore; git add .; git commit -qm first
		echo two >a; git commit -qam second
		git worktree add -q --detach ../linked HEAD~; git update-server-info
		echo uncommitted >a`)
	return dir
}

func TestTheCheckoutIsTheCommitAskedFor(t *testing.T) {
	pool := testenv.Pool(t, agentbox.Config{})
	dir := repository(t, pool)
	server := httptest.NewServer(http.FileServer(http.Dir(dir + "/main/.git")))
	defer server.Close()
	for _, c := range []struct{ repository, commit, want string }{
		{dir + "/main", "", "two\n"},
		{"file://" + dir + "/main/.git", "HEAD~1", "one\n"},
		{dir + "/linked", "", "one\n"},
		{server.URL, "", "two\n"},
		{server.URL, "master~1", "one\n"},
	} {
		if c.repository == server.URL {
			testenv.Need(t, "git")
		}
		lease := testenv.Acquire(t, pool, agentbox.Request{Repository: c.repository, Commit: c.commit})
		if got, err := lease.Runner().ReadFile(t.Context(), "a"); string(got) != c.want || len(lease.Info().Commit) != 40 {
			t.Errorf("%s at %q has %q at %s, %v", c.repository, c.commit, got, lease.Info().Commit, err)
		}
	}
	if _, err := pool.Acquire(t.Context(), agentbox.Request{Repository: dir + "/main", Commit: "nope"}); err == nil || !strings.Contains(err.Error(), "no commit nope") {
		t.Errorf("got %v", err)
	}
}

// A mountSpy notes what its provider is asked to mount.
type mountSpy struct {
	agentbox.Provider
	sources []string
}

func (s *mountSpy) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	for _, m := range spec.Mounts {
		s.sources = append(s.sources, m.Source)
	}
	return s.Provider.Create(ctx, spec)
}

func TestNoSandboxIsShownTheSourcesConfig(t *testing.T) {
	home := testenv.Home(t)
	config := repository(t, testenv.Pool(t, agentbox.Config{Home: home})) + "/main/.git/config"
	spy := &mountSpy{Provider: testenv.Local(t, home)}
	testenv.Acquire(t, testenv.Pool(t, agentbox.Config{Home: home, Provider: spy}), agentbox.Request{Repository: filepath.Dir(config)})
	if len(spy.sources) == 0 || slices.ContainsFunc(spy.sources, func(source string) bool { return strings.HasPrefix(config, source) }) {
		t.Errorf("the provider was given %q", spy.sources)
	}
}

func TestGitInspectionSeesCommittedAndNewWork(t *testing.T) {
	pool, ctx := testenv.Pool(t, agentbox.Config{}), t.Context()
	request := agentbox.Request{Repository: repository(t, pool) + "/main", Mode: agentbox.Fix, Keep: "work"}
	lease := testenv.Acquire(t, pool, request)
	testenv.Sh(t, lease.Runner(), `git rm -q b; git -c user.name=Agent -c user.email=a@localhost commit -qm 'drop b'
		echo three >a; printf '\0\1' >'new file'; echo >noise.log; git init -q nested`)
	if err := lease.Release(ctx); err != nil {
		t.Fatal(err)
	}
	runner := testenv.Acquire(t, pool, request).Runner()

	var patch strings.Builder
	changes, err1 := runner.GitChanges(ctx)
	status, err2 := runner.GitStatus(ctx)
	log, err3 := runner.GitLog(ctx, 2)
	if err := errors.Join(err1, err2, err3, runner.GitDiff(ctx, &patch)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]agentbox.Change{{Path: "a", Status: "M"}, {Path: "b", Status: "D"}, {Path: "new file", Status: "A"}}, changes) +
		cmp.Diff([]agentbox.Change{{Path: "a", Status: " M"}, {Path: "nested/", Status: "??"}, {Path: "new file", Status: "??"}}, status); diff != "" {
		t.Error(diff)
	}
	if len(log) != 2 || log[0].Subject != "drop b" || log[0].Author != "Agent" || log[1].Subject != "second" {
		t.Errorf("the log is %+v", log)
	}
	request.Keep = ""
	if got := testenv.Sh(t, testenv.Acquire(t, pool, request).Runner(), `printf %s "$1" | git apply; cat a 'new file'; ls`, patch.String()); got != "three\n\x00\x01a\nnew file\n" {
		t.Errorf("the patch makes %q", got)
	}
}
