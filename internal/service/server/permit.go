package server

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// openFields are the fields of an order, by their names in JSON, that a token
// without the scope host may set. Before you add one, make sure that it reaches
// nothing of the server's, or have [Token.Permit] check its value.
var openFields = []string{
	"task", "repository", "commit", "mode", "dir", "duration", "wait", "docker",
	"image.base", "image.desktop", "image.packages", "image.env",
	"network.mode", "network.allow", "network.deny", "network.secrets",
	"limits.cpus", "limits.memory", "limits.disk", "limits.processes", "limits.command", "limits.output",
	"provider", "metadata", "env", "workload", "kits", "kit_args",
	"command.args", "command.terminal", "command.prompt", "command.resume", "command.continue",
}

// Permit refuses an order that would reach more of the host than the token was
// given: its files, addresses, secrets, rules or credentials. What the order's
// kits ask for is checked once they are loaded.
func (t *Token) Permit(o Order) error {
	if t.Can(Host) {
		return nil
	}
	if err := checkFields(reflect.ValueOf(o), ""); err != nil {
		return err
	}
	if err := t.permitDocker(o.Docker); err != nil {
		return err
	}
	if err := t.permitRepository(o.Repository); err != nil {
		return err
	}
	if base := o.Image.Base; base != "" && !strings.HasPrefix(base, "agentbox/base:") && !listed(t.Images, base) {
		return t.refuse(fmt.Sprintf("the image %.200q", base), "images")
	}
	if err := t.permitKits(o); err != nil {
		return err
	}
	for _, name := range o.Network.Secrets {
		if !t.mayUseSecret(name) {
			return t.refuse(fmt.Sprintf("the secret %.80q", name), "secrets")
		}
	}
	if o.Network.Mode == agentbox.NetworkFull {
		return t.permitRules(append(slices.Clip(o.Network.Allow), "**"))
	}
	return t.permitRules(o.Network.Allow)
}

// checkFields refuses the first field at or below v that is set and is not open.
// Path is v's own name. A struct is never open as a whole.
func checkFields(v reflect.Value, path string) error {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && v.Elem().Kind() == reflect.Struct {
			return checkFields(v.Elem(), path)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if err := checkFields(v.Field(i), fieldPath(path, v.Type().Field(i))); err != nil {
				return err
			}
		}
		return nil
	case reflect.Slice, reflect.Map:
		if v.Len() == 0 {
			return nil
		}
	}
	if v.IsZero() || slices.Contains(openFields, path) {
		return nil
	}
	return fmt.Errorf("%w: the field %s takes the scope host", api.ErrForbidden, path)
}

func fieldPath(parent string, field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	switch {
	case name == "" && field.Anonymous:
		return parent
	case name == "" || name == "-":
		name = field.Name
	}
	return strings.TrimPrefix(parent+"."+name, ".")
}

func (t *Token) permitDocker(asked bool) error {
	if asked && !t.Can(Docker) {
		return fault.Hint(fmt.Errorf("%w: the token %s may not ask for Docker inside", api.ErrForbidden, t.Name),
			`the server's operator can add docker to the token's "scopes"`)
	}
	return nil
}

func (t *Token) permitRepository(repository string) error {
	switch {
	case repository == "":
		return nil
	case !gitrepo.IsURL(repository) || strings.HasPrefix(repository, "file:"):
		return fmt.Errorf("%w: a repository on the server's own machine takes the scope host", api.ErrForbidden)
	case !listed(t.Repositories, repository):
		return t.refuse("this repository", "repositories") // its URL may hold a credential
	}
	return nil
}

func (t *Token) permitKits(o Order) error {
	if name := cmp.Or(o.Workload, shell); name != shell && !slices.Contains(t.Kits, name) {
		return t.refuse(fmt.Sprintf("the workload %.200q", name), "kits")
	}
	for _, ref := range o.Kits {
		if !slices.Contains(t.Kits, ref) {
			return t.refuse(fmt.Sprintf("the kit %.200q", ref), "kits")
		}
	}
	return nil
}

func (t *Token) permitRules(allow []string) error {
	asked, err := policy.ParseAll(policy.Allow, policy.Sandbox, allow)
	if err != nil {
		return err
	}
	given, _ := policy.ParseAll(policy.Allow, policy.Global, t.Allow) // checked when they were loaded
	for _, rule := range asked {
		if !slices.ContainsFunc(given, rule.Within) {
			return t.refuse("the network rule "+rule.String(), "allow")
		}
	}
	return nil
}

func (t *Token) mayUseSecret(name string) bool {
	return t.Can(Host) || slices.Contains(t.Secrets, name)
}

func (t *Token) refuse(what, field string) error {
	return fault.Hint(fmt.Errorf("%w: the token %s may not ask for %s", api.ErrForbidden, t.Name, what),
		fmt.Sprintf("the server's operator can list it in the token's %q", field))
}

// listed reports whether name is in the list, or below an entry that ends in a slash.
func listed(list []string, name string) bool {
	plain := !strings.Contains(name, "..") && !strings.ContainsAny(name, `%\`)
	return slices.ContainsFunc(list, func(entry string) bool {
		return entry == name || plain && strings.HasSuffix(entry, "/") && strings.HasPrefix(name, entry)
	})
}
