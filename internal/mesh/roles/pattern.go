package roles

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/mesh"
)

// A Pattern is "*" or type://NAME[/TOOL]. NAME is a name, *, *.suffix or
// prefix.*; TOOL is a name, * or prefix*.
type Pattern string

// split returns the parts of p, with "*" for a tool that is left out.
func (p Pattern) split() (kind, name, tool string) {
	kind, rest, _ := strings.Cut(string(p), "://")
	name, tool, ok := strings.Cut(rest, "/")
	if !ok {
		tool = "*"
	}
	return kind, name, tool
}

func (p Pattern) check() error {
	if p == "*" {
		return nil
	}
	if !strings.Contains(string(p), "://") {
		return fmt.Errorf("%.80q is not * or of the form type://service or mcp://service/tool", p)
	}
	kind, name, tool := p.split()
	if err := mesh.CheckType(kind); err != nil {
		return err
	}
	if name != "*" {
		fixed, cut := strings.CutPrefix(name, "*.")
		if !cut {
			fixed = strings.TrimSuffix(name, ".*")
		}
		if strings.Contains(fixed, "*") {
			return fmt.Errorf("service %.80q has a wildcard other than *, *.suffix or prefix.*", name)
		}
		if err := mesh.CheckName("service name", fixed); err != nil {
			return err
		}
	}
	switch {
	case tool == "*":
		return nil
	case kind != mesh.MCP:
		return errors.New("only mcp services have tools")
	}
	return mesh.CheckTool(strings.TrimSuffix(tool, "*"))
}

func (p Pattern) matches(t mesh.Target) bool {
	if p == "*" {
		return true
	}
	kind, name, tool := p.split()
	return kind == t.Type && glob(name, t.Name) && (t.Tool == "" || glob(tool, t.Tool))
}

// glob matches a pattern that has at most one star, at one of its ends.
func glob(pattern, s string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(s, prefix)
	}
	if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
		return strings.HasSuffix(s, suffix)
	}
	return pattern == s
}

func anyMatches(patterns []Pattern, t mesh.Target) bool {
	return slices.ContainsFunc(patterns, func(p Pattern) bool { return p.matches(t) })
}
