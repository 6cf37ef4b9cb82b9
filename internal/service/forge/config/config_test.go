package config

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

func credentials(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range strings.Fields("T A B C D E") {
		t.Setenv(name, "hidden-0123456789-"+name)
	}
	t.Setenv("SHORT", "hidden")
	t.Setenv("WORDS", "Bearer hidden")
	if err := os.WriteFile("secret", []byte("\ufeffhidden-in-a-file \r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestEveryKindConnectsWithItsOwnSecret(t *testing.T) {
	credentials(t)
	var config Config
	if err := yamlfile.Decode([]byte(`
- {kind: github, token: {env: T}, webhook_secret: {env: A}}
- {kind: gitlab, token: {env: T}, webhook_secret: {file: secret}}
- {kind: gitlab, name: ours, url: "https://git.test/lab/", token: {env: T}, webhook_secret: {env: B}}
- {kind: forgejo, url: "http://git.test:3000", token: {env: T}, webhook_secret: {env: C}}
- {kind: bitbucket-cloud, email: bot@example.com, token: {env: T}, webhook_secret: {env: D}}
- {kind: bitbucket-datacenter, url: "https://git.test", token: {env: T}, webhook_secret: {env: E}}
`), &config); err != nil {
		t.Fatal(err)
	}
	forges := config.Open()
	for name, want := range map[string]string{"github": "https://github.com", "gitlab": "https://gitlab.com", "ours": "https://git.test/lab",
		"forgejo": "http://git.test:3000", "bitbucket-cloud": "https://bitbucket.org", "bitbucket-datacenter": "https://git.test/scm"} {
		remote, err := forges[name].Remote(t.Context(), forge.PullRequest{PullRequestRef: forge.PullRequestRef{Owner: "a", Repo: "b"}})
		if err != nil || remote.URL != want+"/a/b.git" {
			t.Errorf("%s is at %s, %v", name, remote.URL, err)
		}
		if _, err := forges[name].Verify(http.Header{"X-Gitlab-Token": {"hidden-in-a-file"}}, nil); (err == nil) != (name == "gitlab") {
			t.Errorf("%s with the secret of gitlab: %v", name, err)
		}
	}
}

func TestMistakesAreNamedAndCredentialsAreNot(t *testing.T) {
	credentials(t)
	const rest = ", token: {env: T}, webhook_secret: {env: A}"
	for entry, want := range map[string]string{
		"kind: gogs" + rest:  `[0].kind: there is no kind "gogs"`,
		"kind: gitea" + rest: "[0].url: want a URL",
		"kind: gitea, url: 'https://me:hidden@git.test'" + rest:                         "[0].url: want a URL",
		"kind: bitbucket-cloud" + rest:                                                  "[0].email: ",
		"kind: github, app: {id: 1, key: {env: B}}" + rest:                              "[0].app: ",
		"kind: github, app: {id: 1, key: {env: B}}, webhook_secret: {env: A}":           "[0].app.key: want the RSA key",
		"kind: github, token: {env: T}":                                                 "[0].webhook_secret: want either",
		"kind: github, token: hidden, webhook_secret: {env: A}":                         "[0].token: expected keys",
		"kind: github, token: {env: T}, webhook_secret: {env: SHORT}":                   "at least 16",
		"kind: github, token: {env: NO_SUCH_TOKEN}, webhook_secret: {env: A}":           "nothing in $NO_SUCH_TOKEN",
		"kind: github, token: {env: WORDS}, webhook_secret: {env: A}":                   "[0].token: want one word",
		"kind: github, token: {file: absent}, webhook_secret: {env: A}":                 "absent",
		"kind: github" + rest + "}, {kind: gitlab" + rest:                               "[1].webhook_secret: it is also that of github",
		"kind: github" + rest + "}, {kind: github" + strings.Replace(rest, "A", "B", 1): "two forges are called github",
	} {
		if got := fmt.Sprint(yamlfile.Decode([]byte("[{"+entry+"}]"), new(Config))); !strings.Contains(got, want) || strings.Contains(got, "hidden") {
			t.Errorf("%s:\ngot  %s\nwant %s", entry, got, want)
		}
	}
}
