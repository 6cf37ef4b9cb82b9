package kit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const (
	maxArgsFile = 1 << 20
	maxArgValue = 64 << 10
)

// An Arg is a value that a kit lets its user choose.
type Arg struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Required    bool     `json:"required,omitempty"`
	Default     string   `json:"default,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	Env         string   `json:"env,omitempty"`
	BuildArg    string   `json:"build_arg,omitempty"`

	place string
	unset bool // it has no default and is not required
}

// Arg returns the arg of that name, or nil.
func (d *Descriptor) Arg(name string) *Arg {
	if i := slices.IndexFunc(d.Args, func(arg Arg) bool { return arg.Name == name }); i >= 0 {
		return &d.Args[i]
	}
	return nil
}

func readArg(name, declaration value) Arg {
	keys, extra := []string{"description", "required", "default", "enum", "pattern", "env", "buildArg"}, ""
	if name.r.Schema < 3 {
		keys, extra = keys[:5], "-"
	}
	name.want(isName(name.text(), extra), "letters, digits and underscores")
	o := declaration.object(keys...)
	arg := Arg{
		Name: name.text(), Description: o.get("description").text(),
		Required: o.get("required").boolean(), Default: o.get("default").text(),
		Enum: o.get("enum").texts(), Pattern: o.get("pattern").text(),
		Env: o.get("env").variable(), BuildArg: o.get("buildArg").variable(),
		place: name.place(), unset: !o.get("default").present(),
	}
	o.either("enum", "pattern")
	o.either("env", "buildArg")
	if _, err := regexp.Compile(arg.Pattern); err != nil {
		o.get("pattern").check(err, "a regular expression")
		return arg
	}
	switch err := arg.admit(arg.Default); {
	case arg.unset:
	case arg.Required:
		o.get("default").fail("cannot be given for a required arg")
	case err != nil && arg.Default != "":
		o.get("default").fail("%w", err)
	}
	return arg
}

// admit judges a value without repeating it.
func (a Arg) admit(value string) error {
	switch {
	case len(value) > maxArgValue || strings.Contains(value, "\x00"):
		return fmt.Errorf("must be text of at most %d bytes", maxArgValue)
	case a.Enum != nil && !slices.Contains(a.Enum, value):
		return fmt.Errorf("must be one of %s", strings.Join(a.Enum, ", "))
	case a.Pattern != "":
		pattern := regexp.MustCompile(a.Pattern) // compiled once already, by readArg
		pattern.Longest()
		if match := pattern.FindStringIndex(value); match == nil || match[1]-match[0] != len(value) {
			return fmt.Errorf("must match %s", a.Pattern)
		}
	}
	return nil
}

// An Assignment gives a value to an arg: of one kit, or of every kit that declares it.
type Assignment struct {
	Kit, Name, Value string
	From             string // where it was given, for messages
}

// ParseAssignment reads NAME=VALUE or KIT.NAME=VALUE, split at the first "=".
func ParseAssignment(text, from string) (Assignment, error) {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return Assignment{}, fault.Hint(fault.Inputf(`%s: no "=" after the arg's name`, from), "write NAME=VALUE")
	}
	a := Assignment{Name: strings.TrimSpace(name), Value: value, From: from}
	if i := strings.LastIndexByte(a.Name, '.'); i > 0 {
		a.Kit, a.Name = a.Name[:i], a.Name[i+1:]
	}
	if !isName(a.Name, "-") {
		return Assignment{}, fault.Hint(fault.Inputf(`%s: what stands before "=" is not an arg's name`, from), "write NAME=VALUE or KIT.NAME=VALUE")
	}
	return a, nil
}

// ReadAssignments reads a file with one assignment a line. Blank lines, lines
// that start with #, and spaces around a name or value do not count.
func ReadAssignments(path string) ([]Assignment, error) {
	text, err := textfile.Read(path, maxArgsFile)
	if err != nil {
		return nil, fmt.Errorf("read kit args: %w", err)
	}
	var all []Assignment
	for number, line := range textfile.Lines(text) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		a, err := ParseAssignment(line, fmt.Sprintf("%s line %d", path, number))
		if err != nil {
			return nil, fmt.Errorf("read kit args: %w", err)
		}
		if err := checkFileValue(a.Value); err != nil {
			return nil, fault.Hint(fault.Inputf("read kit args: %s: %w", a.From, err), "if that is the value that you mean, give it with --kit-arg")
		}
		a.Value = strings.TrimSpace(a.Value)
		all = append(all, a)
	}
	return all, nil
}

// checkFileValue refuses the syntax of a .env file, since it is unclear whether that belongs to the value.
func checkFileValue(value string) error {
	for _, quotes := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}} {
		if rest, opened := strings.CutPrefix(strings.TrimSpace(value), quotes[0]); opened && strings.HasSuffix(rest, quotes[1]) {
			return fault.Hint(errors.New("the value is in quotes, which would count as part of it"), "remove the quotes")
		}
	}
	if strings.Contains(value, " #") || strings.Contains(value, "\t#") {
		return fault.Hint(errors.New("a comment after the value would count as part of it"), "put the comment on a line of its own")
	}
	return nil
}

// Assign returns the values of each descriptor's args. One given to a kit by
// name beats one given to all, and otherwise the last wins. A required arg
// without a value is left out: see Missing.
func Assign(descriptors []*Descriptor, given []Assignment) ([]map[string]string, error) {
	if err := checkDeclared(descriptors, given); err != nil {
		return nil, err
	}
	var problems []error
	all := make([]map[string]string, len(descriptors))
	for i, d := range descriptors {
		chosen := map[string]Assignment{}
		for _, a := range given {
			if a.Kit == d.Name || a.Kit == "" && chosen[a.Name].Kit == "" {
				chosen[a.Name] = a
			}
		}
		all[i] = map[string]string{}
		for _, arg := range d.Args {
			a, ok := chosen[arg.Name]
			if !ok {
				if !arg.Required {
					all[i][arg.Name] = arg.Default
				}
				continue
			}
			all[i][arg.Name] = a.Value
			if err := d.admit(arg, a.Value); err != nil {
				problems = append(problems, fmt.Errorf("%s: the value of %s %w (%s)", a.From, arg.Name, err, arg.place))
			}
		}
	}
	return all, fault.Input(errors.Join(problems...))
}

func (d *Descriptor) admit(arg Arg, value string) error {
	switch err := arg.admit(value); {
	case value == "" && arg.Required:
		return errors.New("must not be empty")
	case value == arg.Default && !arg.unset:
		return nil
	case err != nil && len(value) > 1 && strings.Trim(value, `"'`) == value[1:len(value)-1]:
		return fmt.Errorf("%w, and its quotes count as part of it", err)
	case err == nil && arg.BuildArg != "" && d.Folder == nil:
		return errors.New("was fixed when the kit was published")
	default:
		return err
	}
}

func checkDeclared(descriptors []*Descriptor, given []Assignment) error {
	for _, a := range given {
		if slices.ContainsFunc(descriptors, func(d *Descriptor) bool { return (a.Kit == "" || a.Kit == d.Name) && d.Arg(a.Name) != nil }) {
			continue
		}
		var known []string
		for _, d := range descriptors {
			for _, arg := range d.Args {
				known = append(known, d.Name+"."+arg.Name)
			}
		}
		hint := "the args are " + strings.Join(known, ", ")
		if known == nil {
			hint = "these kits take no args; is a --kit missing?"
		}
		// A bare token that ends in base64's padding would pass for a name.
		if strings.Trim(a.Value, "=") == "" && len(a.Name) > 20 {
			return fault.Hint(fault.Inputf("%s: no kit declares that arg", a.From), hint)
		}
		return fault.Hint(fault.Inputf("%s: no kit declares the arg %.80q", a.From, strings.TrimPrefix(a.Kit+"."+a.Name, ".")), hint)
	}
	return nil
}

// Missing returns an error that names the required args for which values has none.
func (d *Descriptor) Missing(values map[string]string) error {
	var problems []error
	for _, arg := range d.Args {
		if _, ok := values[arg.Name]; !ok {
			problem := fmt.Sprintf("%s: is required and has no value", arg.place)
			if arg.Description != "" {
				problem += " (" + arg.Description + ")"
			}
			problems = append(problems, errors.New(problem))
		}
	}
	return fault.Hint(fault.Input(errors.Join(problems...)), "give each as NAME=VALUE, on a line of a --kit-args-file or with --kit-arg")
}

// LooksSecret reports whether an assignment seems to carry a credential.
func (a Assignment) LooksSecret() bool {
	name := strings.ToLower(a.Name)
	named := slices.ContainsFunc([]string{"token", "secret", "passw", "credential", "apikey"}, func(word string) bool { return strings.Contains(name, word) })
	issued := slices.ContainsFunc([]string{"sk-", "ghp_", "gho_", "github_pat_", "glpat-", "xoxb-", "AKIA", "eyJ"}, func(prefix string) bool { return strings.HasPrefix(a.Value, prefix) })
	return a.Value != "" && (named || issued || strings.HasSuffix(name, "key"))
}
