//go:build integration

package hosted

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/sys/removeall"
	"github.com/agentbox/agentbox/internal/testenv"
)

// The canaries: every refusal of the stand-in repeats them.
const token, team, project, chatter = "canary-token-4f1d9a", "team_canary7b", "prj_canary2c", "canary-reply-90e3"

type object = map[string]any

// A standIn serves Vercel's API. Its machines are folders and processes of this
// one, which share their layers, so it isolates nothing by itself. The doubles
// of Cloudflare's containers and ViteHub's sessions rent from it too.
type standIn struct {
	*httptest.Server
	t       *testing.T
	dir     string
	program string

	loseReplies, ignorePolicy atomic.Bool
	requests                  atomic.Int32

	mu       sync.Mutex
	machines map[string]*machine // by name, which is the session's ID too
}

type machine struct {
	Name, Image   string
	Persistent    *bool
	NetworkPolicy object
	Timeout       int64
	Tags          map[string]string
	Resources     struct{ VCPUs int }
	Ports         []int

	dir      string
	created  int64
	status   string
	process  *exec.Cmd
	listener *url.URL
	streams  []io.Closer
}

func newStandIn(t *testing.T) *standIn {
	s := &standIn{t: t, dir: testenv.Home(t), program: testenv.Program(t, "cmd/agentbox"), machines: map[string]*machine{}}
	api := http.NewServeMux()
	api.HandleFunc("POST /v3/sandboxes", s.create)
	api.HandleFunc("GET /v2/sandboxes", s.list)
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request, *machine){
		"GET /v2/sandboxes/{name}":                          s.describe,
		"DELETE /v2/sandboxes/{name}":                       s.delete,
		"POST /v2/sandboxes/sessions/{name}/cmd":            s.run,
		"POST /v2/sandboxes/sessions/{name}/fs/write":       s.write,
		"POST /v2/sandboxes/sessions/{name}/extend-timeout": s.extend,
	} {
		api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if m := s.machines[r.PathValue("name")]; m != nil {
				handle(w, r, m)
			} else {
				refuse(w, http.StatusNotFound)
			}
		})
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/routes/{name}/{path...}", s.route)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if s.requests.Add(1); r.Header.Get("Authorization") != "Bearer "+token || r.URL.Query().Get("teamId") != team {
			refuse(w, http.StatusForbidden)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		api.ServeHTTP(w, r)
	})
	s.Server = httptest.NewServer(mux)
	t.Cleanup(func() {
		for _, m := range s.rented() {
			t.Errorf("machine %s is still billed", m.Name)
			s.end(&m)
		}
		s.Close()
	})
	return s
}

func (s *standIn) rented() (machines []machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.machines {
		machines = append(machines, *m)
	}
	return machines
}

func reply(w io.Writer, v any) { _ = json.NewEncoder(w).Encode(v) }

func refuse(w http.ResponseWriter, status int) {
	w.WriteHeader(status)
	reply(w, object{"error": object{"code": "refused", "message": chatter + token + team + project}})
}

func (s *standIn) create(w http.ResponseWriter, r *http.Request) {
	m := &machine{Persistent: new(true), NetworkPolicy: object{"mode": "allow-all"}, created: time.Now().UnixMilli(), status: "running"}
	if json.NewDecoder(r.Body).Decode(m) != nil || s.machines[m.Name] != nil || m.Resources.VCPUs > 1 && m.Resources.VCPUs%2 == 1 {
		refuse(w, http.StatusBadRequest)
		return
	}
	if s.ignorePolicy.Load() {
		m.NetworkPolicy["mode"] = "allow-all"
	}
	m.dir, _ = os.MkdirTemp(s.dir, "")
	if s.machines[m.Name] = m; s.loseReplies.Load() {
		panic(http.ErrAbortHandler)
	}
	s.describe(w, r, m)
}

func (m *machine) sandbox() object {
	return object{
		"name": m.Name, "persistent": m.Persistent, "createdAt": m.created, "updatedAt": m.created, "currentSessionId": m.Name, "status": m.status,
	}
}

func (s *standIn) describe(w http.ResponseWriter, _ *http.Request, m *machine) {
	routes := []object{}
	for _, port := range m.Ports {
		routes = append(routes, object{"url": s.URL + "/routes/" + m.Name, "subdomain": m.Name, "port": port})
	}
	reply(w, object{"sandbox": m.sandbox(), "routes": routes, "session": object{
		"id": m.Name, "vcpus": m.Resources.VCPUs, "memory": 2048 * m.Resources.VCPUs, "region": chatter, "timeout": m.Timeout, "status": m.status,
		"requestedAt": m.created, "createdAt": m.created, "updatedAt": m.created, "cwd": m.dir, "networkPolicy": m.NetworkPolicy,
	}})
}

// list gives one machine a page, so that clients must follow the cursor.
func (s *standIn) list(w http.ResponseWriter, r *http.Request) {
	tag, value, _ := strings.Cut(r.FormValue("tags"), ":")
	page, next := []object{}, any(nil)
	for _, name := range slices.Sorted(maps.Keys(s.machines)) {
		if m := s.machines[name]; r.FormValue("project") == project && name > r.FormValue("cursor") && m.Tags[tag] == value {
			page, next = append(page, m.sandbox()), name
			break
		}
	}
	reply(w, object{"sandboxes": page, "pagination": object{"count": len(page), "next": next}})
}

func (s *standIn) extend(w http.ResponseWriter, r *http.Request, m *machine) {
	var body struct{ Duration int64 }
	_ = json.NewDecoder(r.Body).Decode(&body)
	m.Timeout += body.Duration
	s.describe(w, r, m)
}

func (s *standIn) write(w http.ResponseWriter, r *http.Request, m *machine) {
	root, err := os.OpenRoot(m.dir)
	if err != nil {
		panic(err)
	}
	defer root.Close()
	cwd := r.Header.Get("X-Cwd")
	if cwd == "/" { // the SDK's names are then whole paths
		cwd = m.dir
	}
	content, err := gzip.NewReader(r.Body)
	if err != nil || cwd != m.dir || r.Header.Get("Content-Type") != "application/gzip" || archive.Unpack(root, content) != nil {
		refuse(w, http.StatusBadRequest)
		return
	}
	reply(w, object{})
}

// run starts agentbox, which an image has and a bare machine has not, and learns where it listens.
func (s *standIn) run(w http.ResponseWriter, r *http.Request, m *machine) {
	var body struct {
		Command string
		Args    []string
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	if body.Command == "agentbox" && m.Image != "" {
		body.Command = s.program
	} else if body.Command != filepath.Join(m.dir, "agentbox") {
		refuse(w, http.StatusBadRequest)
		return
	}
	cmd := exec.Command(body.Command, body.Args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "AGENTBOX_HOME=" + m.dir + "/home", "AGENTBOX_IMAGES=" + layers, "AGENTBOX_MACHINE_LISTEN=127.0.0.1:0"}
	cmd.Stderr = os.Stderr
	stdout, _ := cmd.StdoutPipe()
	if m.process != nil || cmd.Start() != nil {
		refuse(w, http.StatusBadRequest)
		return
	}
	address, _ := bufio.NewReader(stdout).ReadBytes('\n')
	m.process, m.listener = cmd, &url.URL{Scheme: "http", Host: string(bytes.TrimSpace(address))}
	reply(w, object{"command": object{
		"id": "cmd", "name": body.Command, "args": body.Args, "cwd": m.dir, "sessionId": m.Name, "exitCode": nil, "startedAt": m.created,
	}})
}

func (s *standIn) delete(w http.ResponseWriter, r *http.Request, m *machine) {
	s.end(m)
	delete(s.machines, m.Name)
	s.describe(w, r, m)
}

func (s *standIn) end(m *machine) {
	if m.status = "stopped"; m.process != nil {
		_ = m.process.Process.Signal(syscall.SIGTERM)
		_ = m.process.Wait()
	}
	if err := removeall.Tree(m.dir); err != nil {
		s.t.Error(err)
	}
}

// route is a machine's public address, which asks for no token.
func (s *standIn) route(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	m := s.machines[r.PathValue("name")]
	if m == nil || m.listener == nil {
		s.mu.Unlock()
		refuse(w, http.StatusBadGateway)
		return
	}
	proxy := httputil.NewSingleHostReverseProxy(m.listener)
	s.mu.Unlock()
	proxy.ModifyResponse = func(response *http.Response) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		m.streams = append(m.streams, response.Body)
		return nil
	}
	r.URL.Path = "/" + r.PathValue("path")
	proxy.ServeHTTP(w, r)
}

// cut breaks every connection to every machine.
func (s *standIn) cut() {
	for _, m := range s.rented() {
		for _, stream := range m.streams {
			stream.Close()
		}
	}
}
