package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// A gitRef is git+URL#ref=REF&dir=DIR.
type gitRef struct{ url, ref, dir string }

func parseGit(text string) (g gitRef, err error) {
	address, fragment, _ := strings.Cut(strings.TrimPrefix(text, "git+"), "#")
	u, err := url.Parse(address)
	if err != nil {
		return g, errors.New("not a URL")
	}
	_, password := u.User.Password()
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	switch {
	case u.Scheme != "https" && u.Scheme != "ssh" && u.Scheme != "file" && (u.Scheme != "http" || !loopback):
		return g, errors.New("the scheme must be git+https, git+ssh or git+file")
	case password || u.User != nil && u.Scheme != "ssh":
		return g, errors.New("a credential in the URL would be stored and shown; give it to git's credential helper")
	}
	g.url = address
	for pair := range strings.FieldsFuncSeq(fragment, func(c rune) bool { return c == '&' }) {
		key, value, _ := strings.Cut(pair, "=")
		if value, err = url.PathUnescape(value); err != nil {
			return g, err
		}
		switch key {
		case "ref":
			g.ref = value
		case "dir":
			g.dir = strings.TrimPrefix(path.Clean(value), "/")
		default:
			return g, fmt.Errorf("%.40q after # is neither dir= nor ref=", key)
		}
	}
	if g.dir = cmp.Or(g.dir, "."); !fs.ValidPath(g.dir) {
		return g, errors.New("dir leaves the repository")
	}
	if strings.IndexAny(g.ref, "-+") == 0 || strings.ContainsAny(g.ref, ":*^~ \t\n") {
		return g, errors.New("ref must be a branch, a tag or a commit")
	}
	return g, nil
}

func (g gitRef) String() string {
	escape := strings.NewReplacer("%", "%25", "&", "%26", "#", "%23").Replace
	var pairs []string
	if g.dir != "." {
		pairs = append(pairs, "dir="+escape(g.dir))
	}
	if g.ref != "" {
		pairs = append(pairs, "ref="+escape(g.ref))
	}
	return strings.TrimSuffix("git+"+g.url+"#"+strings.Join(pairs, "&"), "#")
}

func (g gitRef) at(ref string) gitRef {
	g.ref = ref
	return g
}

// withoutUser makes a URL that may hold a credential fit for a message.
func withoutUser(ref string) string {
	scheme, rest, _ := strings.Cut(ref, "://")
	return fmt.Sprintf("%.200q", strings.TrimSuffix(scheme+"://"+rest[strings.LastIndexByte(rest, '@')+1:], "://"))
}

func (l Loader) loadGit(ctx context.Context, text string) (*Source, error) {
	g, err := parseGit(text)
	if err != nil {
		return nil, fault.Hint(fault.Inputf("kit %s: %w", withoutUser(text), err), "write git+https://HOST/REPO.git#dir=FOLDER&ref=REF")
	}
	c := &clone{url: g.url}
	defer c.remove()
	n, err := l.noted(g.String(), func() (note, error) {
		commit, err := c.fetch(ctx, g.ref)
		return note{Pin: g.at(commit).String()}, err
	})
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", g, err)
	}
	dir, err := l.folder(ctx, n.Pin, func(w io.Writer) error {
		pinned, err := parseGit(n.Pin)
		if err != nil {
			return err
		}
		return c.archive(ctx, w, pinned)
	})
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", g, err)
	}
	s := &Source{Ref: g.String(), ID: g.at("").String(), Pin: n.Pin}
	origin := kit.Origin{Name: path.Base(g.dir), File: path.Join(path.Base(g.url), g.dir), Tag: g.ref}
	if g.dir == "." {
		origin.Name = strings.TrimSuffix(path.Base(strings.TrimSuffix(g.url, "/.git")), ".git")
	}
	return s, s.open(dir, origin, "")
}

// A clone is a bare repository that lasts for one load. Nothing is checked out
// of it, so no filter or hook runs.
type clone struct{ url, dir string }

func (c *clone) git(ctx context.Context, stdout io.Writer, args ...string) error {
	return gitrepo.Git(ctx, stdout, "https:http:ssh:file", append([]string{"--git-dir", c.dir}, args...)...)
}

func (c *clone) fetch(ctx context.Context, ref string) (commit string, err error) {
	if c.dir, err = os.MkdirTemp("", "agentbox-kit-"); err != nil {
		return "", err
	}
	if err := c.git(ctx, nil, "init", "--quiet", "--bare", "--template="); err != nil {
		return "", err
	}
	revision := "FETCH_HEAD"
	if c.git(ctx, nil, "fetch", "--quiet", "--no-tags", "--depth=1", "--", c.url, cmp.Or(ref, "HEAD")) != nil {
		// Not every server makes shallow clones, and none knows a commit by part of its hash.
		revision = cmp.Or(ref, "refs/default")
		refs := []string{"+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"}
		if ref == "" {
			refs = []string{"+HEAD:" + revision}
		}
		if err := c.git(ctx, nil, append([]string{"fetch", "--quiet", "--update-head-ok", "--", c.url}, refs...)...); err != nil {
			return "", fault.Input(err)
		}
	}
	var hash bytes.Buffer
	if c.git(ctx, &hash, "rev-parse", "--verify", "--quiet", revision+"^{commit}") != nil {
		return "", cmp.Or(ctx.Err(), fault.Inputf("the repository has no branch, tag or commit %q", ref))
	}
	return strings.TrimSpace(hash.String()), nil
}

func (c *clone) archive(ctx context.Context, w io.Writer, g gitRef) error {
	if c.dir == "" {
		if _, err := c.fetch(ctx, g.ref); err != nil {
			return err
		}
	}
	tree := g.ref + ":" + strings.TrimPrefix(g.dir+"/", "./")
	if c.git(ctx, nil, "cat-file", "-e", tree) != nil {
		return fault.Inputf("the repository has no folder %q", g.dir)
	}
	// The files are to be the bytes that were committed, whatever .gitattributes says.
	attributes := filepath.Join(c.dir, "info", "attributes")
	verbatim := []byte("* -export-ignore -export-subst -filter -ident -text -working-tree-encoding\n")
	if err := os.MkdirAll(filepath.Dir(attributes), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(attributes, verbatim, 0o600); err != nil {
		return err
	}
	return c.git(ctx, w, "-c", "tar.umask=022", "archive", "--format=tar", tree)
}

func (c *clone) remove() {
	if c.dir != "" {
		os.RemoveAll(c.dir)
	}
}
