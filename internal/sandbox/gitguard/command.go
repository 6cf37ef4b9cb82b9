package gitguard

import (
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A command is what can be told of a setting that git gives to the shell. The user wrote
// it, so it is not out to deceive.
type command struct {
	programs  []string // paths of programs and scripts, which may not exist yet
	searched  []string // names that the shell looks up in PATH
	arguments []string // words that count if they name a file
	// runsProject describes a program that takes code from the folder in which it starts.
	runsProject string
}

var (
	interpreters = regexp.MustCompile(`^((ba|da|z|k)?sh|python[0-9.]*|node|perl|ruby|php|source|\.)$`)
	assignment   = regexp.MustCompile(`^\w+=`)
	wrappers     = strings.Fields("env exec command nice nohup if then else do ! {")
	// projectRunners come with the word that must follow, if any.
	projectRunners = []string{
		"npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "make", "just", "rake", "bundle exec",
		"uv run", "poetry run", "pipenv run", "pdm run", "pixi run", "hatch run", "cargo run", "go run", "go tool",
	}
	workingTree = strings.NewReplacer("$(git rev-parse --show-toplevel)", ".", "`git rev-parse --show-toplevel`", ".",
		"$(pwd)", ".", "${PWD}", ".", "$PWD", ".", "${HOME}", "~", "$HOME", "~")
)

func readCommand(value string) (c command) {
	c.add(workingTree.Replace(strings.TrimPrefix(value, "!")))
	return c
}

func (c *command) add(line string) {
	for _, words := range splitCommands(line) {
		safePath := slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(w, "PYTHONSAFEPATH=") })
		for len(words) > 0 && (assignment.MatchString(words[0]) || slices.Contains(wrappers, strings.TrimPrefix(words[0], "/usr/bin/"))) {
			words = words[1:]
		}
		if len(words) == 0 {
			continue
		}
		name, args := filepath.Base(words[0]), words[1:]
		if strings.Contains(words[0], "/") {
			c.programs = append(c.programs, expandHome(words[0]))
		} else {
			c.searched = append(c.searched, words[0])
		}
		if slices.Contains(projectRunners, name) || len(args) > 0 && slices.Contains(projectRunners, name+" "+args[0]) {
			c.runsProject = name + " on the project's own files"
		}
		if interpreters.MatchString(name) {
			c.addScript(name, args, safePath)
		}
		for _, arg := range args {
			if _, value, ok := strings.Cut(arg, "="); ok {
				arg = value
			}
			if strings.ContainsAny(arg, "/.") {
				c.arguments = append(c.arguments, expandHome(arg))
			}
		}
	}
}

// addScript finds what an interpreter is told to run.
func (c *command) addScript(interpreter string, args []string, safePath bool) {
	for i, arg := range args {
		flags, isFlag := strings.CutPrefix(arg, "-")
		switch {
		case !isFlag:
			if !strings.ContainsAny(arg, "$%") {
				c.programs = append(c.programs, expandHome(arg))
			}
			return
		case strings.HasPrefix(flags, "-"):
		case strings.HasPrefix(interpreter, "python"):
			end := strings.IndexAny(flags, "mc")
			if end < 0 {
				safePath = safePath || strings.ContainsAny(flags, "IP")
				continue
			}
			if !safePath && !strings.ContainsAny(flags[:end], "IP") {
				c.runsProject = "python without -I, and so any module at the top of the working tree"
			}
			return
		case strings.HasSuffix(interpreter, "sh"):
			if strings.Contains(flags, "c") && i+1 < len(args) {
				c.add(args[i+1])
				return
			}
		case strings.ContainsAny(flags, "eE"):
			return
		}
	}
}

// splitCommands returns the words of each simple command in a line, without their quotes.
func splitCommands(line string) (commands [][]string) {
	var words []string
	var word []byte
	var quote byte
	for i := 0; i <= len(line); i++ {
		b := byte(';')
		if i < len(line) {
			b = line[i]
		} else {
			quote = 0
		}
		switch {
		case b == '\\' && quote != '\'' && i+1 < len(line):
			i++
			word = append(word, line[i])
		case quote != 0 && b == quote:
			quote = 0
		case quote == 0 && (b == '"' || b == '\''):
			quote = b
		case quote != 0 || strings.IndexByte(" \t<>;|&()`\n", b) < 0:
			word = append(word, b)
		default:
			if len(word) > 0 {
				words, word = append(words, string(word)), nil
			}
			if strings.IndexByte(" \t<>", b) < 0 && len(words) > 0 {
				commands, words = append(commands, words), nil
			}
		}
	}
	return commands
}

// expandHome expands ~ and ~USER at the start of a path, as git and the shell do.
func expandHome(path string) string {
	path = strings.TrimPrefix(path, ":(optional)")
	first, _, _ := strings.Cut(path, "/")
	switch {
	case first == "~":
		return os.Getenv("HOME") + path[1:]
	case first == "%(prefix)": // where git is installed
		return "/usr" + path[len(first):]
	case strings.HasPrefix(first, "~"):
		if u, err := user.Lookup(first[1:]); err == nil {
			return u.HomeDir + path[len(first):]
		}
	}
	return path
}
