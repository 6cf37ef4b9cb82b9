//go:build linux

package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/sys/noproxy"
	"github.com/agentbox/agentbox/internal/wire"
)

const stockPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/games:/usr/games"

// Environment returns what a user's commands start with, given the image's variables.
func Environment(user account.Account, image []string) []string {
	// A mounted subfolder of a repository is on another file system than the .git above it.
	const findRepository = "GIT_DISCOVERY_ACROSS_FILESYSTEM=1"
	stock, own := []string{stockPath, "LANG=C.UTF-8", findRepository}, []string{"HOME=" + user.Home}
	if user.Shell != "" {
		stock = append(stock, "SHELL="+user.Shell)
	}
	if user.Name != "" {
		own = append(own, "USER="+user.Name, "LOGNAME="+user.Name)
	}
	return merge(stock, image, own)
}

// program works out what a request runs, where, as whom, and with which variables.
func (t *Table) program(request wire.Command) (program spawn.Program, user account.Account, err error) {
	if user, err = account.Lookup(request.User); err != nil {
		return program, user, err
	}
	if len(request.Args) == 0 {
		return program, user, errors.New("no program is named")
	}
	if err := checkEnv(request.Env); err != nil {
		return program, user, err
	}
	var image, terminal []string
	if !request.CleanEnv {
		image = t.place.Env
	}
	if request.Terminal != nil {
		terminal = []string{"TERM=xterm-256color"}
	}
	t.mu.Lock()
	env := merge(terminal, Environment(user, image), t.env.list(), request.Env)
	env = withJavaOptions(env, t.javaOptions)
	if slices.ContainsFunc(t.env, func(v variable) bool { return v.source == fromGuest && noproxy.Is(v.text) }) {
		env = merge(env, noproxy.Join(slices.Concat(t.env.list(), image, request.Env)))
	}
	t.mu.Unlock()

	program = spawn.Program{Args: request.Args, Env: env, Dir: request.Dir}
	if program.Dir == "" {
		program.Dir = user.Home
		if _, err := os.Stat(user.Home); err != nil { // a service's account may have none
			program.Dir = "/"
		}
	}
	program.Path, err = lookPath(program)
	return program, user, err
}

func lookPath(program spawn.Program) (string, error) {
	name := program.Args[0]
	abs := func(name string) string {
		if path.IsAbs(name) {
			return name
		}
		return program.Dir + "/" + name
	}
	if strings.Contains(name, "/") {
		if _, err := os.Stat(abs(name)); errors.Is(err, fs.ErrNotExist) {
			return "", notFound("no such file")
		}
		return name, nil
	}
	search := program.Env[slices.IndexFunc(program.Env, func(v string) bool { return strings.HasPrefix(v, "PATH=") })]
	for dir := range strings.SplitSeq(strings.TrimPrefix(search, "PATH="), ":") {
		candidate := abs(path.Join(dir, name))
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return candidate, nil
		}
	}
	return "", notFound("command not found")
}

// notFound is fs.ErrNotExist with another message.
type notFound string

func (e notFound) Error() string { return string(e) }
func (notFound) Unwrap() error   { return fs.ErrNotExist }

// merge joins lists of NAME=value. A later value for a name replaces an earlier one.
func merge(lists ...[]string) []string {
	var env []string
	index := map[string]int{}
	for _, variable := range slices.Concat(lists...) {
		name, _, _ := strings.Cut(variable, "=")
		if i, ok := index[name]; ok {
			env[i] = variable
		} else {
			index[name], env = len(env), append(env, variable)
		}
	}
	return env
}

func checkEnv(env []string) error {
	for i, variable := range env {
		if strings.Index(variable, "=") < 1 || strings.Contains(variable, "\x00") {
			return fmt.Errorf("variable %d of %d is not NAME=value", i+1, len(env)) // its text may be secret
		}
	}
	return nil
}
