//go:build linux

package giteatest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
)

// An Object is the body of a request.
type Object = map[string]any

// Do calls the API below /api/v1 as a user, and decodes the answer into out unless that is nil.
func (s *Server) Do(t testing.TB, user, method, path string, in, out any) {
	t.Helper()
	if err := s.do(t.Context(), user, method, path, in, out); err != nil {
		t.Fatal(err)
	}
}

func (s *Server) do(ctx context.Context, user, method, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, s.URL+"/api/v1"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.SetBasicAuth(user, Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode >= 300 {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, body)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(body, out)
}

// A Repo is a repository of the Owner's. Its methods end the test when they fail.
type Repo struct {
	Name   string // as in alice/demo
	server *Server
	t      testing.TB
}

// Repo makes a private repository whose branch main holds files. The Writer and
// the Stranger are its collaborators, and the Bot an administrator, as it must
// be to ask about the others.
func (s *Server) Repo(t testing.TB, name string, files map[string]string) *Repo {
	t.Helper()
	s.Do(t, Owner, "POST", "/user/repos", Object{"name": name, "private": true, "default_branch": "main"}, nil)
	r := &Repo{Owner + "/" + name, s, t}
	for user, permission := range map[string]string{Writer: "write", Stranger: "read", Bot: "admin"} {
		r.Do(Owner, "PUT", "/collaborators/"+user, Object{"permission": permission}, nil)
	}
	r.commit(Owner, Object{"branch": "main"}, files)
	return r
}

// Do is [Server.Do] for a path below the repository's.
func (r *Repo) Do(user, method, path string, in, out any) {
	r.t.Helper()
	r.server.Do(r.t, user, method, "/repos/"+r.Name+path, in, out)
}

// Hook has every event of a pull request delivered to url.
func (r *Repo) Hook(url, secret string) {
	r.Do(Owner, "POST", "/hooks", Object{"type": "gitea", "active": true, "events": []string{"pull_request", "issue_comment"},
		"config": Object{"url": url, "content_type": "json", "secret": secret}}, nil)
}

// Push commits files, new or changed, to a branch, and returns the commit.
func (r *Repo) Push(user, branch string, files map[string]string) string {
	return r.commit(user, Object{"branch": branch}, files)
}

func (r *Repo) commit(user string, request Object, files map[string]string) string {
	r.t.Helper()
	var changes []Object
	for path, content := range files {
		changes = append(changes, Object{"operation": "upload", "path": path, "content": []byte(content)})
	}
	request["files"], request["message"] = changes, "Change some files"
	var answer struct{ Commit struct{ SHA string } }
	r.Do(user, "POST", "/contents", request, &answer)
	return answer.Commit.SHA
}

// Open commits files to a new branch and opens a pull request for main. The
// Stranger, who can do so once, works in a fork.
func (r *Repo) Open(user, branch, title string, files map[string]string) (number int, head string) {
	r.t.Helper()
	source, from := r, branch
	if user == Stranger {
		var fork struct{ Name string }
		r.Do(user, "POST", "/forks", Object{}, &fork)
		source, from = &Repo{user + "/" + fork.Name, r.server, r.t}, user+":"+branch
	}
	head = source.commit(user, Object{"branch": "main", "new_branch": branch}, files)
	var pull struct{ Number int }
	r.Do(user, "POST", "/pulls", Object{"head": from, "base": "main", "title": title}, &pull)
	return pull.Number, head
}

// Say comments in a pull request's conversation.
func (r *Repo) Say(user string, number int, body string) {
	r.Do(user, "POST", fmt.Sprintf("/issues/%d/comments", number), Object{"body": body}, nil)
}

// Review submits a review whose only text is a comment on one line.
func (r *Repo) Review(user string, number int, path string, line int, body string) {
	r.Do(user, "POST", fmt.Sprintf("/pulls/%d/reviews", number),
		Object{"event": "COMMENT", "comments": []Object{{"path": path, "new_position": line, "body": body}}}, nil)
}

// Comments returns what a user has said in a pull request's conversation.
func (r *Repo) Comments(user string, number int) (bodies []string) {
	var comments []struct {
		Body string
		User struct{ Login string }
	}
	r.Do(Owner, "GET", fmt.Sprintf("/issues/%d/comments", number), nil, &comments)
	for _, comment := range comments {
		if comment.User.Login == user {
			bodies = append(bodies, comment.Body)
		}
	}
	return bodies
}

// Status returns a commit's combined state, such as success, and the description of its status.
func (r *Repo) Status(commit string) (state, description string) {
	var combined struct {
		State    string
		Statuses []struct{ Description string }
	}
	if r.Do(Owner, "GET", "/commits/"+commit+"/status", nil, &combined); len(combined.Statuses) == 0 {
		return "", ""
	}
	return combined.State, combined.Statuses[0].Description
}
