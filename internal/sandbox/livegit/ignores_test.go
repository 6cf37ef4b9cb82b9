package livegit

import (
	"testing"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

func TestTheUsersIgnoreFileIsReadThroughTheirLinksButNotASandboxs(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "echo rule >rules; echo secret >../key; ln -s repo/rules ../first; ln -s first ../second")
	global := gitrepo.Config{{Key: "core.excludesfile", Value: r.root + "/second"}}
	r.equal(GlobalIgnores(global, []string{r.top}), "rule\n")
	r.user("ln -sf ../key rules")
	r.equal(GlobalIgnores(global, []string{r.top}), "")
}
