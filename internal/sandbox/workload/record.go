package workload

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

// A Record describes a mixin well enough to select it again. It holds no secret, so it may be published.
type Record struct {
	Name string
	// Ref is absolute for a kit on this machine, and Files is then its folder or ZIP file, without links.
	Ref, Files string
	// Pin refers to the very content of a kit that was fetched.
	Pin  string
	Args map[string]string
	// SecretArgs names the args that were given too, and whose values are left out.
	SecretArgs []string
}

// Records describes the mixins, and returns the values that it has left out, by KIT.NAME.
func (s *Selection) Records() (records []Record, secrets map[string]string) {
	secrets = map[string]string{}
	for _, m := range s.members[s.roots:] {
		if m.set != nil {
			continue // its set lists it again
		}
		before := s.recordOf(m)
		r := Record{Name: cmp.Or(before.Name, m.Name), Ref: m.Ref, Files: localFiles(m.Ref), Pin: m.Pin, Args: map[string]string{}}
		for _, arg := range m.Args {
			switch given := s.givenTo(m, arg.Name); {
			case given == nil:
			case m.withholds(arg, given) || slices.Contains(before.SecretArgs, arg.Name):
				r.SecretArgs, secrets[r.Name+"."+arg.Name] = append(r.SecretArgs, arg.Name), m.values[arg.Name]
			default:
				r.Args[arg.Name] = m.values[arg.Name]
			}
		}
		records = append(records, r)
	}
	return records, secrets
}

// withholds reports whether an arg's value may be a secret. Most kits cannot declare
// which args are, and users are told to give secrets in an args file. So all that
// comes from one counts, unless the descriptor itself lists the value.
func (m *member) withholds(arg kit.Arg, given []kit.Assignment) bool {
	value := m.values[arg.Name]
	if m.isSecret(arg) {
		return true
	}
	if value == arg.Default || slices.Contains(arg.Enum, value) {
		return false
	}
	if address, err := url.Parse(value); err == nil && address.User != nil {
		return true
	}
	return slices.ContainsFunc(given, func(a kit.Assignment) bool {
		return a.Value == value && (a.LooksSecret() || a.From != fromRecord && !strings.HasPrefix(a.From, fromFlag))
	})
}

func localFiles(ref string) string {
	if !filepath.IsAbs(ref) {
		return ""
	}
	if info, err := os.Stat(ref); err == nil && !info.IsDir() && !strings.EqualFold(filepath.Ext(ref), ".zip") {
		ref = filepath.Dir(ref) // it is a descriptor
	}
	real, _ := filepath.EvalSymlinks(ref) // the kit has just been loaded from there
	return real
}

func (s *Selection) givenTo(m *member, arg string) (given []kit.Assignment) {
	for _, a := range s.given {
		if a.Name == arg && cmp.Or(a.Kit, m.Name) == m.Name {
			given = append(given, a)
		}
	}
	return given
}

// recordOf returns the choice's record of a kit, or the zero Record. A folder may
// have another name in another checkout, and a kit's next version another reference.
func (s *Selection) recordOf(m *member) Record {
	i := slices.IndexFunc(s.choice.Records, func(r Record) bool { return r.Ref == m.Ref })
	if i < 0 {
		i = slices.IndexFunc(s.choice.Records, func(r Record) bool { return r.Name == m.Name })
	}
	if i < 0 {
		return Record{}
	}
	return s.choice.Records[i]
}

// recordedArgs returns the recorded values of the args that still exist and were not given again.
func (s *Selection) recordedArgs() (recorded []kit.Assignment) {
	for _, m := range s.members {
		args := s.recordOf(m).Args
		for _, name := range slices.Sorted(maps.Keys(args)) {
			if m.Arg(name) != nil && s.givenTo(m, name) == nil {
				recorded = append(recorded, kit.Assignment{Kit: m.Name, Name: name, Value: args[name], From: fromRecord})
			}
		}
	}
	return recorded
}

// Approve checks that nothing is missing and asks for consent, as Build does, and builds nothing.
func (s *Selection) Approve(ctx context.Context) error {
	var missing []string
	for _, m := range s.members {
		for _, name := range s.recordOf(m).SecretArgs {
			if m.Arg(name) != nil && s.givenTo(m, name) == nil {
				missing = append(missing, m.Name+"."+name)
			}
		}
	}
	if missing != nil {
		return fault.Hint(fault.Inputf("the run was recorded with a value for the kit arg %s", strings.Join(missing, ", and for ")),
			"a run stores only the names of args that may be secret: supply each as NAME=VALUE, on a line of a --kit-args-file")
	}
	if err := s.checkComplete(); err != nil {
		return err
	}
	return s.askConsent(ctx)
}

// NetworkUser names a kit that has a network once the kits are installed, or returns "".
func (s *Selection) NetworkUser() string {
	for _, g := range grants(s.setup, false) {
		if !g.Install && len(g.Allow)+len(g.Credentials) > 0 {
			return g.Kit
		}
	}
	if len(s.setup.Ports) > 0 {
		return s.setup.Ports[0].Kit
	}
	return ""
}

// BackgroundUser names a kit that has a hook for the background, or returns "".
func (s *Selection) BackgroundUser() string {
	if i := slices.IndexFunc(s.setup.Startup, func(h kit.Hook) bool { return h.Background }); i >= 0 {
		return s.setup.Startup[i].Kit
	}
	return ""
}
