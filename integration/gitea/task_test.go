//go:build integration

package gitea

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/integration/gitea/giteatest"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/control"
	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/service/task"
	"github.com/agentbox/agentbox/internal/service/task/queue"
	"github.com/agentbox/agentbox/internal/testenv"
)

const (
	hookSecret = "a secret for the webhooks"
	apiToken   = "a-token-for-the-servers-own-api"

	// The workload waits for a certain title, does as the review says, and
	// tells all that it knows.
	taskSettings = `mode: fix
workload: |
  grep -q "Go ahead" $AGENTBOX_INPUT || sleep 600
  grep -q '"path":"answer","line":1' $AGENTBOX_INPUT
  grep -o 'should be [0-9]*' $AGENTBOX_INPUT | tr -dc 0-9 >answer
  env; git config --list; cat $AGENTBOX_INPUT
checks:
  - grep -x 42 answer
`
	serverConfig = `forges: [{kind: gitea, url: %q, token: {env: FORGE}, webhook_secret: {env: HOOK}}]
repositories: [{name: alice/*, mode: fix}]
tasks: {attempts: 10, retry: 100ms}
mesh: {control_plane: %q, address: 127.0.0.1, admin: %q, token_file: %q, role: agent, labels: {team: review}}
`
)

// A service is `agentbox serve`, which can be killed and started again at the same address.
type service struct {
	t       *testing.T
	home    string
	address string
	env     []string
	running atomic.Pointer[exec.Cmd]
}

func (s *service) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(s.t, "cmd/agentbox"), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), s.env...), s.t.Output()
	return cmd
}

func (s *service) start() {
	cmd := s.command("serve", "--listen", s.address, "--config", filepath.Join(s.home, "server.yaml"))
	out, err := cmd.StdoutPipe()
	meshtest.Check(s.t, errors.Join(err, cmd.Start()))
	s.running.Store(cmd)
	_, err = bufio.NewReader(out).ReadString('\n')
	meshtest.Check(s.t, err)
}

func (s *service) kill() {
	if cmd := s.running.Swap(nil); cmd != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it was killed
	}
}

func TestAReviewIsFixedOnceThoughTheServerIsKilledAtEveryStep(t *testing.T) {
	check, g, plane := meshtest.Check, giteatest.Shared(t), meshtest.NewPlane(t, control.Config{Hosts: []string{"mesh.test"}})
	plane.Apply(meshtest.Policy)
	testenv.Program(t, "cmd/agentbox-guest")
	testenv.Program(t, "cmd/agentbox-node")
	s := &service{t: t, home: testenv.Home(t), address: meshtest.Reserve(t)}
	s.env = []string{"AGENTBOX_HOME=" + s.home, "AGENTBOX_TOKEN=" + apiToken, "FORGE=" + g.Token, "HOOK=" + hookSecret}

	// The server reaches Gitea through a proxy, which kills it when Gitea has done a
	// fatal request and before the server can know.
	var fatal atomic.Pointer[regexp.Regexp]
	killed := make(chan struct{}, 1)
	target, err := url.Parse(g.URL)
	check(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pattern := fatal.Load(); pattern == nil || !pattern.MatchString(r.Method+" "+r.URL.Path) || !fatal.CompareAndSwap(pattern, nil) {
			forward.ServeHTTP(w, r)
			return
		}
		forward.ServeHTTP(httptest.NewRecorder(), r)
		s.kill()
		killed <- struct{}{}
	}))
	defer proxy.Close()
	dieAt := func(pattern string, begin func()) {
		fatal.Store(regexp.MustCompile(pattern))
		begin()
		meshtest.Receive(t, killed)
	}

	token, err := plane.Admin.CreateToken(t.Context(), admin.TokenRequest{Admin: true})
	tokenFile := filepath.Join(s.home, "mesh-token")
	check(t, errors.Join(err, os.WriteFile(tokenFile, []byte(token.Secret), 0o600),
		os.WriteFile(filepath.Join(s.home, "server.yaml"), fmt.Appendf(nil, serverConfig, proxy.URL, strings.Replace(plane.Address, "127.0.0.1", "mesh.test", 1), plane.Address, tokenFile), 0o600)))
	api, err := client.New(client.Config{URL: "http://" + s.address, Token: apiToken})
	check(t, err)
	defer api.Close()
	s.start()
	defer s.kill()

	repo := g.Repo(t, "tasks", map[string]string{task.SettingsFile: taskSettings})
	number, head := repo.Open(giteatest.Writer, "topic", "Answer the question", map[string]string{"answer": "41\n"})
	repo.Say(giteatest.Stranger, number, "It should be 666")
	repo.Hook("http://"+s.address+"/webhooks", hookSecret)
	dieAt(`GET .*/reviews/\d+/comments`, func() { repo.Review(giteatest.Writer, number, "answer", 1, "It should be 42\n/agentbox fix") })
	s.start()
	nodes := func(state string) (n int) {
		all, err := plane.Admin.Nodes(t.Context())
		check(t, err)
		for _, node := range all {
			if node.State == state && node.Role == "agent" && node.Labels["team"] == "review" {
				n++
			}
		}
		return n
	}
	meshtest.Eventually(t, "the agent's sandbox in the mesh", func() bool { return nodes(admin.Online) > 0 })
	s.kill()
	repo.Do(giteatest.Writer, "PATCH", fmt.Sprint("/pulls/", number), giteatest.Object{"title": "Go ahead"}, nil)
	dieAt(`POST .*/git-receive-pack`, s.start)
	dieAt(`POST .*/issues/\d+/comments`, s.start)
	dieAt(`PATCH .*/issues/comments/\d+`, s.start)
	s.start()

	meshtest.Eventually(t, "the task's end", func() bool {
		out, err := s.command("task", "ls", "--server", "http://"+s.address).Output()
		check(t, err)
		return strings.Contains(string(out), "completed") && nodes(admin.Online)+nodes(admin.Offline) == 0
	})
	var tasks []queue.Task
	check(t, api.Do(t.Context(), "GET", "/v1/tasks", nil, &tasks))
	var commits []struct{ SHA string }
	meshtest.Eventually(t, "Gitea to list the fix", func() bool {
		repo.Do(giteatest.Owner, "GET", fmt.Sprintf("/pulls/%d/commits", number), nil, &commits)
		return len(commits) > 1
	})
	comments := repo.Comments(giteatest.Bot, number)
	if len(tasks) != 1 || len(commits) != 2 || commits[1].SHA != head || len(comments) != 1 || !strings.Contains(comments[0], "+42") {
		t.Fatalf("tasks %+v, commits %v, comments %q", tasks, commits, comments)
	}
	if state, description := repo.Status(commits[0].SHA); state != "success" {
		t.Errorf("the fix has the status %s: %s", state, description)
	}
	shown, err := s.command("task", "show", tasks[0].ID, "--server", "http://"+s.address).Output()
	if text := string(shown); err != nil || !strings.Contains(text, "AGENTBOX_MODE=fix") || strings.Contains(text, g.Token) || strings.Contains(text, "be 666") {
		t.Errorf("the sandbox knew (%v):\n%s", err, shown)
	}
	meshtest.Eventually(t, "nothing to be left", func() bool {
		leases, err := api.List(t.Context())
		clones, _ := filepath.Glob(s.home + "/state/server/tasks/*/*")
		sandboxes, _ := filepath.Glob(s.home + "/state/local/*")
		checkouts, _ := filepath.Glob(s.home + "/state/checkouts/*")
		return err == nil && len(leases)+len(clones)+len(sandboxes)+len(checkouts) == 0
	})
}
