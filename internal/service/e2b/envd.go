package e2b

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

// maxRequests is how many requests and streams one sandbox may have in progress.
const maxRequests = 512

// An envdState is what envd would remember of a sandbox.
type envdState struct {
	lease *server.Lease
	env   []string // of the default user's commands
	slots chan struct{}

	mu        sync.Mutex
	processes map[int]*process // by the ID that the Runner gave
	watchers  map[string]*poller
}

// A call is a request to a sandbox, from one who holds its access token.
type call struct {
	*envdState
	w    http.ResponseWriter
	r    *http.Request
	user agentbox.User
}

func (s *service) addEnvd() {
	for pattern, handler := range map[string]func(*call) error{
		"GET /health": func(c *call) error { return done(c.w, nil) },
		"GET /files":  (*call).download,
		"POST /files": (*call).upload,

		"POST /process.Process/Start":      streaming((*call).start),
		"POST /process.Process/Connect":    streaming((*call).reconnect),
		"POST /process.Process/List":       unary((*call).listProcesses),
		"POST /process.Process/SendInput":  unary((*call).sendInput),
		"POST /process.Process/CloseStdin": unary((*call).closeStdin),
		"POST /process.Process/SendSignal": unary((*call).sendSignal),
		"POST /process.Process/Update":     unary((*call).resize),
		"POST /process.Process/":           (*call).refuse,

		"POST /filesystem.Filesystem/Stat":             unary((*call).stat),
		"POST /filesystem.Filesystem/MakeDir":          unary((*call).makeDir),
		"POST /filesystem.Filesystem/Move":             unary((*call).move),
		"POST /filesystem.Filesystem/ListDir":          unary((*call).listDir),
		"POST /filesystem.Filesystem/Remove":           unary((*call).remove),
		"POST /filesystem.Filesystem/WatchDir":         streaming((*call).watchDir),
		"POST /filesystem.Filesystem/CreateWatcher":    unary((*call).createWatcher),
		"POST /filesystem.Filesystem/GetWatcherEvents": unary((*call).watcherEvents),
		"POST /filesystem.Filesystem/RemoveWatcher":    unary((*call).removeWatcher),
		"POST /filesystem.Filesystem/":                 (*call).refuse,
	} {
		s.Mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := s.serveEnvd(w, r, handler); err != nil && !s.Relay(w, r, err) {
				failEnvd(w, r, err)
			}
		})
	}
}

func (c *call) refuse() error { return unsupported(fmt.Sprintf("%.100s", c.r.URL.Path)) }

func (s *service) serveEnvd(w http.ResponseWriter, r *http.Request, handler func(*call) error) error {
	id, name, err := s.identify(r)
	if err != nil {
		return err
	}
	lease, err := s.find(r.Context(), adminToken(), id)
	if err != nil {
		return err
	}
	c := &call{envdState: s.sandbox(lease), w: w, r: r, user: agentbox.Agent}
	switch port := r.Header.Get("E2b-Sandbox-Port"); {
	case port != "" && port != "49983":
		return unsupported("reaching a sandbox's ports")
	case name == "root":
		c.user = agentbox.Root
	case name != "" && name != "user" && name != "agent":
		return unsupported(fmt.Sprintf("a user besides user and root, such as %.40q,", name))
	}
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
		return handler(c)
	default:
		return fmt.Errorf("%w: the sandbox has %d requests in progress", agentbox.ErrQuota, maxRequests)
	}
}

// adminToken finds any lease. Use it only where an access token or a signature decides which one.
func adminToken() *server.Token { return &server.Token{Scopes: []server.Scope{server.Admin}} }

func (s *service) accessToken(id string) string {
	mac := hmac.New(sha256.New, []byte(s.key))
	mac.Write([]byte(id))
	return hex.EncodeToString(mac.Sum(nil))
}

// identify returns the sandbox that a request has the right to, and the user that it names.
func (s *service) identify(r *http.Request) (id, user string, err error) {
	query := r.URL.Query()
	if r.URL.Path == "/files" && query.Has("signature") {
		id, err = s.signer(r)
		return id, query.Get("username"), err
	}
	id = r.Header.Get("E2b-Sandbox-Id")
	if !hmac.Equal([]byte(r.Header.Get("X-Access-Token")), []byte(s.accessToken(id))) {
		return "", "", api.ErrUnauthorized
	}
	user, _, _ = r.BasicAuth()
	return id, cmp.Or(query.Get("username"), user), nil
}

// signer finds the sandbox whose access token signed a URL, which does not name it.
func (s *service) signer(r *http.Request) (string, error) {
	query, operation, suffix := r.URL.Query(), "read", ""
	if r.Method == http.MethodPost {
		operation = "write"
	}
	if text := query.Get("signature_expiration"); text != "" {
		if expiry, _ := strconv.ParseInt(text, 10, 64); expiry < time.Now().Unix() {
			return "", fmt.Errorf("%w: the URL has expired", api.ErrUnauthorized)
		}
		suffix = ":" + text
	}
	records, err := s.List(r.Context(), adminToken())
	for _, record := range records {
		sum := sha256.Sum256([]byte(strings.Join([]string{query.Get("path"), operation, query.Get("username"), s.accessToken(record.ID)}, ":") + suffix))
		if hmac.Equal([]byte(query.Get("signature")), []byte("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))) {
			return record.ID, nil
		}
	}
	return "", cmp.Or(err, api.ErrUnauthorized)
}

// sandbox returns the state that is kept for as long as a lease lasts.
func (s *service) sandbox(lease *server.Lease) *envdState {
	fresh := &envdState{lease: lease, slots: make(chan struct{}, maxRequests), processes: map[int]*process{}, watchers: map[string]*poller{}}
	if t := s.templates[lease.Record().Metadata[templateKey]]; t != nil && t.Workload == "" {
		fresh.env = []string{"HOME=" + userHome} // a workload keeps the home that its kits have set up
	}
	kept, known := s.sandboxes.LoadOrStore(lease.ID(), fresh)
	if !known {
		go func() {
			<-lease.Done()
			s.sandboxes.Delete(lease.ID())
		}()
	}
	return kept.(*envdState)
}

func (c *call) ctx() context.Context     { return c.r.Context() }
func (c *call) runner() *agentbox.Runner { return c.lease.Runner().At("/", c.user) }

// abs resolves a name from the user's home.
func (c *call) abs(name string) string {
	home := userHome
	if c.user == agentbox.Root {
		home = "/root"
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		return path.Join(home, name[1:])
	} else if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(home, name)
}
