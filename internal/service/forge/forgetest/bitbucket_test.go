package forgetest

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/bitbucketcloud"
	"github.com/agentbox/agentbox/internal/service/forge/bitbucketdc"
)

func (s *standIn) build(c call) any {
	if !strings.HasPrefix(c.text("url"), "http") {
		return http.StatusBadRequest
	}
	return s.setStatus(c, "key", "INPROGRESS", "SUCCESSFUL", "FAILED")
}

func TestBitbucketCloud(t *testing.T) {
	s := newStandIn(t, "acme/demo", func(account forge.Account) forge.Forge {
		account.API = account.URL + "/2.0"
		return bitbucketcloud.New(account, "bot@example.com")
	})
	s.Self, s.Writer, s.Reader = "{0b07}", "{1111}", "{2222}"
	s.authorized = func(r *http.Request) bool { return r.Header.Get("Authorization") == basic("bot@example.com", token) }
	user := func(uuid string) object { return object{"uuid": uuid, "type": "user", "nickname": "everyone's"} }
	side := func(repository, branch, hash string) object {
		return object{"repository": object{"full_name": repository}, "branch": object{"name": branch}, "commit": object{"hash": hash[:12]}}
	}
	request := func(p *pull) object {
		return object{"id": p.number, "title": p.title, "state": "OPEN", "author": user(p.user),
			"source": side(p.headProject, p.branch, p.head), "destination": side(s.Repository, "main", p.base)}
	}
	comment := func(n *note) object {
		return object{"id": n.id, "user": user(n.user), "content": object{"raw": n.body}, "created_on": n.time(),
			"inline": choose(n.path != "", object{"path": n.path, "from": nil, "to": n.line}, nil)}
	}
	deliver := func(event, actor string, p *pull, comment object) {
		s.deliver(object{"actor": user(actor), "repository": object{"full_name": s.Repository}, "pullrequest": request(p), "comment": comment},
			"X-Event-Key: pullrequest:"+event, "X-Hook-UUID: hook", "X-Request-UUID: {id}", "X-Hub-Signature: sha256={mac}")
	}
	s.changed = func(p *pull, opened bool) { deliver(choose(opened, "created", "updated"), p.user, p, nil) }
	s.said = func(p *pull, n *note) { deliver("comment_created", n.user, p, comment(n)) }
	const repo = " /2.0/repositories/acme/demo"
	s.route("GET /2.0/user", func(call) any { return user(s.Self) })
	s.route("GET"+repo+"/pullrequests/{n}", func(c call) any { return request(c.pull) })
	s.route("GET /2.0/repositories/{workspace}/demo/commit/{sha}", func(c call) any {
		for _, p := range s.pulls {
			for hash, repository := range map[string]string{p.base: s.Repository, p.head: p.headProject} {
				if strings.HasPrefix(hash, c.PathValue("sha")) && repository == c.PathValue("workspace")+"/demo" {
					return object{"hash": hash}
				}
			}
		}
		return http.StatusNotFound
	})
	s.route("GET"+repo+"/pullrequests/{n}/comments", func(c call) any {
		page, next := s.numbered(c, comment)
		return object{"values": page, "next": next}
	})
	write := func(c call) any { return s.write(c, c.in["content"].(object)["raw"].(string)) }
	s.route("POST"+repo+"/pullrequests/{n}/comments", write)
	s.route("PUT"+repo+"/pullrequests/{n}/comments/{id}", write)
	s.route("POST"+repo+"/commit/{sha}/statuses/build", s.build)
	s.route("GET /2.0/workspaces/acme/permissions/repositories/demo", func(call) any {
		return object{"values": []object{{"permission": "write", "user": user(s.Writer)}, {"permission": "read", "user": user(s.Reader)}}}
	})
	for _, repository := range []string{s.Repository, "outsider/demo"} {
		s.git("/"+repository, func() string { return basic("x-bitbucket-api-token-auth", token) },
			func(p *pull) string { return choose(p.headProject == repository, "refs/heads/"+p.branch, "") })
	}
	Contract(t, s.Subject)
}

func TestBitbucketDataCenter(t *testing.T) {
	s := newStandIn(t, "ACME/demo", bitbucketdc.New)
	s.Self = "bot@example.com"
	user := func(name string) object { return object{"name": name, "type": "NORMAL"} }
	side := func(repository, branch, hash string) object {
		key, slug, _ := strings.Cut(repository, "/")
		return object{"id": "refs/heads/" + branch, "latestCommit": hash, "repository": object{"slug": slug, "project": object{"key": key}}}
	}
	request := func(p *pull) object {
		return object{"id": p.number, "title": p.title, "state": "OPEN", "author": object{"user": user(p.user)},
			"fromRef": side(p.headProject, p.branch, p.head), "toRef": side(s.Repository, "main", p.base)}
	}
	comment := func(n *note) object {
		return object{"id": n.id, "version": n.version, "text": n.body, "author": user(n.user), "createdDate": n.time().UnixMilli()}
	}
	deliver := func(event, actor string, p *pull, comment object) {
		s.deliver(object{"actor": user(actor), "pullRequest": request(p), "comment": comment},
			"X-Event-Key: pr:"+event, "X-Request-Id: {id}", "X-Hub-Signature: sha256={mac}")
	}
	s.changed = func(p *pull, opened bool) { deliver(choose(opened, "opened", "from_ref_updated"), p.user, p, nil) }
	s.said = func(p *pull, n *note) { deliver("comment:added", n.user, p, comment(n)) }
	const repo = " /rest/api/latest/projects/ACME/repos/demo"
	s.route("GET /rest/api/latest/users", func(c call) any {
		c.header.Set("X-AUSERNAME", "bot%40example.com")
		writers := c.FormValue("permission.1") == "REPO_WRITE" && c.FormValue("permission.1.projectKey")+"/"+c.FormValue("permission.1.repositorySlug") == s.Repository
		var found []object
		for _, name := range choose(writers, []string{s.Writer}, []string{s.Writer, s.Reader}) {
			if strings.Contains(name, c.FormValue("filter")) {
				found = append(found, user(name))
			}
		}
		return object{"values": found, "isLastPage": true}
	})
	s.route("GET"+repo+"/pull-requests/{n}", func(c call) any { return request(c.pull) })
	s.route("GET"+repo+"/pull-requests/{n}/activities", func(c call) any {
		start, _ := strconv.Atoi(c.FormValue("start"))
		page, more := s.page(c, start, func(n *note) object {
			thread := comment(n)
			if n.id == 2 { // the third note answers the second
				thread["comments"] = []object{comment(s.notes[2])}
			}
			return choose(n.id == 3, nil, object{"action": "COMMENTED", "commentAction": "ADDED", "comment": thread, "commentAnchor": object{"path": n.path, "line": n.line}})
		})
		return object{"values": page, "isLastPage": !more, "nextPageStart": choose[any](more, start+PageSize, nil)}
	})
	s.route("POST"+repo+"/pull-requests/{n}/comments", func(c call) any { return s.write(c, c.text("text")) })
	s.route("PUT"+repo+"/pull-requests/{n}/comments/{id}", func(c call) any {
		if c.in["version"] != float64(c.note.version) {
			return http.StatusConflict
		}
		return s.write(c, c.text("text"))
	})
	s.route("POST"+repo+"/commits/{sha}/builds", s.build)
	s.git("/scm/ACME/demo", func() string { return "Bearer " + token }, func(p *pull) string {
		return choose(p.headProject == s.Repository, "refs/heads/"+p.branch, fmt.Sprintf("refs/pull-requests/%d/from", p.number))
	})
	Contract(t, s.Subject)
}
