//go:build integration

package gitea

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/integration/gitea/giteatest"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/forgetest"
	adapter "github.com/agentbox/agentbox/internal/service/forge/gitea"
)

type contractSite struct {
	*giteatest.Repo
	base string
}

func (s contractSite) Open(user, branch, title string) (int, string, string) {
	number, head := s.Repo.Open(user, branch, title, map[string]string{"a.txt": "one\ntwo\n"})
	return number, s.base, head
}

func (s contractSite) Push(branch string) string {
	return s.Repo.Push(giteatest.Writer, branch, map[string]string{"a.txt": "one\n2\n"})
}

func TestAdapterContract(t *testing.T) {
	t.Parallel()
	const secret = "the webhook's secret"
	server, deliveries := giteatest.Shared(t), make(chan forgetest.Delivery, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		deliveries <- forgetest.Delivery{Header: r.Header, Body: body}
	}))
	defer receiver.Close()
	repo := server.Repo(t, "contract", map[string]string{"a.txt": "one\n"})
	repo.Hook(receiver.URL, secret)
	var main struct{ Commit struct{ ID string } }
	repo.Do(giteatest.Owner, "GET", "/branches/main", nil, &main)
	connect := func(wrong bool) forge.Forge {
		if wrong {
			return adapter.New(forge.Account{URL: server.URL, Token: forgetest.WrongCredential, Secret: forgetest.WrongCredential})
		}
		return adapter.New(forge.Account{URL: server.URL, Token: server.Token, Secret: secret})
	}
	forgetest.Contract(t, forgetest.Subject{Site: contractSite{repo, main.Commit.ID}, Connect: connect, Deliveries: deliveries,
		Repository: repo.Name, Self: giteatest.Bot, Writer: giteatest.Writer, Reader: giteatest.Stranger})

	t.Run("a push to refs/for counts as a fork", func(t *testing.T) {
		remote := strings.Replace(server.URL, "://", "://"+giteatest.Stranger+":"+giteatest.Password+"@", 1) + "/" + repo.Name
		push := exec.Command("sh", "-ec", `git clone -q -b topic/one "$0" .; git push -q origin HEAD:refs/for/main/topic`, remote)
		push.Dir = t.TempDir()
		if out, err := push.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		pull, err := connect(false).PullRequest(t.Context(), forge.PullRequestRef{Owner: giteatest.Owner, Repo: "contract", Number: 3})
		if err != nil || pull.HeadRepository != repo.Name || !pull.Fork {
			t.Errorf("got %+v, %v", pull, err)
		}
	})
}
