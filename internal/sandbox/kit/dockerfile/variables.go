package dockerfile

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/agentbox/agentbox/internal/fault"
)

// A few lines of variables that repeat each other could otherwise fill the memory.
const (
	maxVariables = 1000     // of ARG, and of ENV
	maxWord      = 1 << 20  // bytes of one value
	maxExpanded  = 16 << 20 // bytes of all the values of a build
)

// variables returns what an instruction sees: ENV over ARG.
func (s *stage) variables() []string {
	all := []string{"PATH=" + StockPath}
	for _, variable := range slices.Concat(s.args, s.Config.Env) {
		all = Setenv(all, variable)
	}
	return all
}

// Setenv puts NAME=value into env, in the place of any earlier value.
func Setenv(env []string, variable string) []string {
	name, _, _ := strings.Cut(variable, "=")
	prefix := name + "="
	if i := slices.IndexFunc(env, func(other string) bool { return strings.HasPrefix(other, prefix) }); i >= 0 {
		env[i] = variable
		return env
	}
	return append(env, variable)
}

// assign is Setenv for an instruction.
func assign(i instruction, env *[]string, variable string) error {
	if *env = Setenv(*env, variable); len(*env) > maxVariables {
		return fault.Input(i.errorf("there are more than %d variables", maxVariables))
	}
	return nil
}

// getenv returns the last value that env has for name.
func getenv(env []string, name string) (string, bool) {
	prefix := name + "="
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, prefix); ok {
			return value, true
		}
	}
	return "", false
}

// word expands the variables and removes the quotes in one argument.
func (s *stage) word(i instruction, text string) (string, error) {
	word, err := s.expand(i, s.file.lexer, text)
	if len(word) > maxWord {
		return "", fault.Input(i.errorf("a value is longer than %d bytes", maxWord))
	}
	return word, err
}

func (s *stage) words(i instruction, texts []string) (words []string, _ error) {
	for _, text := range texts {
		word, err := s.word(i, text)
		if err != nil {
			return nil, err
		}
		words = append(words, word)
	}
	return words, nil
}

func (s *stage) expand(i instruction, lexer *shell.Lex, text string) (string, error) {
	e := &expansion{stage: s, size: len(text), replaced: map[string]bool{}}
	for _, match := range replacement().FindAllStringSubmatch(text, -1) {
		e.replaced[match[1]] = true
	}
	expanded, _, err := lexer.ProcessWord(text, e)
	switch {
	case e.overflows():
		return "", fault.Input(i.errorf("the variables would expand to more than %d bytes in all", maxExpanded))
	case err != nil:
		return "", fault.Input(i.errorf("%w", err))
	}
	s.expanded += len(expanded)
	return expanded, nil
}

// replacement matches the start of ${NAME/PATTERN/TEXT}.
var replacement = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{([^${}/]+)/`) })

// An expansion gives the lexer the variables of one text. The lexer has no limit of
// its own, so it gets only empty values once its result could be too large.
type expansion struct {
	stage    *stage
	size     int             // the most that the text can have grown to
	replaced map[string]bool // in these variables, any character may become all of that
}

func (e *expansion) overflows() bool { return e.size > maxExpanded-e.stage.expanded }

func (e *expansion) Keys() []string { return nil }

func (e *expansion) Get(name string) (string, bool) {
	if e.overflows() {
		return "", true
	}
	value, ok := getenv(e.stage.Config.Env, name)
	if !ok {
		value, ok = getenv(e.stage.args, name)
	}
	if !ok && name == "PATH" {
		value, ok = StockPath, true
	}
	if e.replaced[name] {
		e.size *= len(value) + 1
	}
	if e.size += len(value); e.overflows() {
		return "", true
	}
	return value, ok
}
