//go:build linux

// Package giteatest runs a real Gitea on loopback, and acts in it as its users
// would. Only tests import it. It needs git, and gitea or micromamba.
package giteatest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/testenv"
)

// The users, and their access to a repository from [Server.Repo].
const (
	Owner    = "alice"
	Writer   = "bob"
	Stranger = "carol" // can only read
	Bot      = "agentbox"
)

// Password is every user's.
const Password = "a-password-for-tests"

const config = `RUN_USER = %[1]s
WORK_PATH = %[2]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]d
ROOT_URL = http://127.0.0.1:%[3]d/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = %[2]s/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 5
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[actions]
ENABLED = false
[log]
LEVEL = Warn
`

// A Server is a running Gitea. Its pages hold five items, so that paging is cheap to test.
type Server struct {
	URL   string
	Token string // the Bot's

	dir   string
	web   *exec.Cmd
	ended chan struct{}
}

var (
	shared Server
	start  = sync.OnceValue(shared.start)
)

// Shared returns the process's one Gitea, which the first call starts.
func Shared(t testing.TB) *Server {
	t.Helper()
	testenv.Need(t, "git")
	if _, err := exec.LookPath("gitea"); err != nil {
		testenv.Need(t, "micromamba")
	}
	if err := start(); err != nil {
		t.Fatal("start Gitea: ", err)
	}
	return &shared
}

// Stop ends the shared Gitea, if there is one, and removes its files. TestMain calls it.
func Stop() {
	if shared.web != nil && shared.web.Process != nil {
		_ = syscall.Kill(-shared.web.Process.Pid, syscall.SIGKILL)
		<-shared.ended
	}
	_ = os.RemoveAll(shared.dir)
}

func (s *Server) start() (err error) {
	if s.dir, err = os.MkdirTemp("", "gitea"); err != nil {
		return err
	}
	program, err := exec.LookPath("gitea")
	if err != nil {
		prefix := filepath.Join(s.dir, "conda")
		program = filepath.Join(prefix, "bin", "gitea")
		if err := run(exec.Command("micromamba", "create", "-q", "-y", "--no-deps", "-p", prefix, "-c", "conda-forge", "gitea=1.25.5")); err != nil {
			return err
		}
	}
	account, credential, err := s.account()
	if err != nil {
		return err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.URL = "http://" + free.Addr().String()
	ini := filepath.Join(s.dir, "app.ini")
	if err := os.WriteFile(ini, fmt.Appendf(nil, config, account, s.dir, free.Addr().(*net.TCPAddr).Port), 0o600); err != nil {
		return err
	}
	if credential != nil {
		if err := os.Chown(ini, int(credential.Uid), int(credential.Gid)); err != nil {
			return err
		}
	}
	gitea := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, append([]string{"--config", ini}, args...)...)
		cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir, "USER=" + account, "PATH=" + os.Getenv("PATH")}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential, Setpgid: true, Pdeathsig: syscall.SIGKILL}
		return cmd
	}
	if err := run(gitea("migrate")); err != nil {
		return err
	}
	if err := run(gitea("admin", "user", "create", "--admin", "--username", "operator", "--password", Password, "--email", "operator@example.com")); err != nil {
		return err
	}
	s.web = gitea("web")
	s.web.Stderr = os.Stderr
	_ = free.Close()
	started := make(chan error)
	s.ended = make(chan struct{})
	go func() {
		runtime.LockOSThread() // Pdeathsig comes when this thread ends, so nobody else may have it
		defer close(s.ended)
		started <- s.web.Start()
		_ = s.web.Wait()
	}()
	if err := <-started; err != nil {
		return err
	}
	return s.populate()
}

// account returns whom to run as, and gives them the folder: Gitea refuses root.
func (s *Server) account() (string, *syscall.Credential, error) {
	who, err := user.Current()
	if err != nil {
		return "", nil, err
	}
	if who.Uid != "0" {
		return who.Username, nil, nil
	}
	if who, err = user.Lookup("nobody"); err != nil {
		return "", nil, err
	}
	uid, _ := strconv.Atoi(who.Uid)
	gid, _ := strconv.Atoi(who.Gid)
	return who.Username, &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(s.dir, uid, gid)
}

// populate waits for the server, and makes the users.
func (s *Server) populate() error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	for s.do(ctx, "operator", http.MethodGet, "/user", nil, nil) != nil && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	for _, name := range []string{Owner, Writer, Stranger, Bot} {
		account := Object{"username": name, "password": Password, "email": name + "@example.com", "must_change_password": false}
		if err := s.do(ctx, "operator", http.MethodPost, "/admin/users", account, nil); err != nil {
			return err
		}
	}
	var token struct{ SHA1 string }
	scopes := []string{"write:repository", "write:issue", "read:user"}
	err := s.do(ctx, Bot, http.MethodPost, "/users/"+Bot+"/tokens", Object{"name": "serve", "scopes": scopes}, &token)
	s.Token = token.SHA1
	return err
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
