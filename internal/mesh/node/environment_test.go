package node_test

import (
	"os"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/mesh/meshtest"
)

// environmentSeenByACaller starts a command from a node that has only those variables,
// and returns what the command's own tool says that it has.
func environmentSeenByACaller(t *testing.T, nodes, env map[string]string, pass ...string) string {
	plane := meshtest.Open(t)
	agent := plane.Join("agent", "")
	service := stdioService()
	service.Env, service.PassEnv = env, pass
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value) // restores it when the test ends
		meshtest.Check(t, os.Unsetenv(name))
	}
	for name, value := range nodes {
		t.Setenv(name, value)
	}
	plane.Join("service", "", service)
	plane.AwaitServices(1)
	return agent.Call("mcp://stdio/environment", nil)
}

func TestACommandGetsOnlyStockVariablesAndItsOwn(t *testing.T) {
	got := environmentSeenByACaller(t, map[string]string{
		"PATH": "/usr/bin", "HOME": "/home/node", "LC_ALL": "C", "LANG": "de_DE.UTF-8", "SSL_CERT_FILE": "/etc/ca.pem",
		"AWS_SECRET_ACCESS_KEY": "secret", "AGENTBOX_MESH_TOKEN": "secret", "SSH_AUTH_SOCK": "/secret", "LC_API_KEY": "secret",
		"npm_config_registry": "https://me:secret@npm.test", "SEARCH_KEY": "wanted", "ALL_PROXY": "socks5://me:wanted@proxy.test",
	}, map[string]string{"INDEX": "/srv/index", "LANG": "C.UTF-8"}, "SEARCH_KEY", "ALL_PROXY")
	equal(t, got, "ALL_PROXY=socks5://me:wanted@proxy.test HOME=/home/node INDEX=/srv/index LANG=C.UTF-8 LC_ALL=C PATH=/usr/bin "+
		"SEARCH_KEY=wanted SSL_CERT_FILE=/etc/ca.pem")
}

func TestACommandGetsNothingFromANodeWithNoStockVariable(t *testing.T) {
	equal(t, environmentSeenByACaller(t, map[string]string{"API_KEY": "secret"}, nil), "")
}

func TestACommandGetsProxiesWithoutTheirCredentials(t *testing.T) {
	got := environmentSeenByACaller(t, map[string]string{
		"ALL_PROXY": "socks5h://secret@[::1]:1080", "HTTPS_PROXY": "http://me:s@c/r#t@127.0.0.1:3128/", "HTTP_PROXY": "me:se://cret@127.0.0.1:3128",
		"all_proxy": "", "http_proxy": "http://127.0.0.1:3128/?key=secret", "https_proxy": "127.0.0.1:3128", "NO_PROXY": "*",
	}, nil)
	equal(t, got, "ALL_PROXY=socks5h://[::1]:1080 HTTPS_PROXY=http://127.0.0.1:3128 HTTP_PROXY=127.0.0.1:3128 NO_PROXY=* "+
		"all_proxy= http_proxy=http://127.0.0.1:3128 https_proxy=127.0.0.1:3128")
}
