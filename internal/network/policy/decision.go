package policy

import "strings"

const noRule = "no rule allows it"

// A Decision is a policy's answer.
type Decision struct {
	Allowed bool
	// Rule is the one that decided, or nil if none did.
	Rule *Rule
	// Inspect, if set, is an HTTP rule because of which the connection may carry
	// only HTTP, and each request must pass CheckRequest.
	Inspect *Rule
	// Reason explains a refusal.
	Reason string
	// Needs is the allow rule that would lift a refusal, if there is one.
	Needs string
}

func denied(by *Rule) Decision {
	return Decision{Rule: by, Reason: "the rule " + by.Describe() + " forbids it"}
}

// Remedy returns the command that lifts a refusal, or "" if there is none. An
// allow is proposed for the named sandbox, or else globally if global is set.
func (d Decision) Remedy(sandbox string, global bool) string {
	scope := ""
	if sandbox != "" {
		scope = "--sandbox " + quote(sandbox) + " "
	}
	switch {
	case d.Needs != "" && global:
		return "agentbox policy allow " + quote(d.Needs)
	case d.Needs != "":
		return "agentbox policy allow " + scope + quote(d.Needs)
	case d.Allowed || d.Rule == nil:
	case d.Rule.Source == Global:
		return "agentbox policy rm " + quote(d.Rule.String())
	case d.Rule.Source == Sandbox:
		return "agentbox policy rm " + scope + quote(d.Rule.String())
	}
	return ""
}

// quote makes s one word for a shell.
func quote(s string) string {
	if strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
