//go:build linux

package sudo

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/agentbox/agentbox/internal/sys/unixsock"
	"github.com/agentbox/agentbox/internal/wire"
)

const usage = "usage: sudo [-u root|agent] [-EHinsv] [NAME=value...] COMMAND [ARG...]"

// Main is the shim. It returns the exit status.
func Main(args []string) int {
	result, err := call(args)
	if err != nil {
		result = outcome{1, err.Error()}
	}
	if result.Error != "" {
		fmt.Fprintln(os.Stderr, "sudo:", result.Error)
	}
	return result.Status
}

func call(args []string) (result outcome, err error) {
	request, err := parse(args, os.Environ())
	if err != nil || len(request.Args) == 0 {
		return result, err
	}
	if request.Dir, err = os.Getwd(); err != nil {
		return result, err
	}
	conn, err := net.DialUnix("unix", nil, address())
	if err != nil {
		return result, err
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGWINCH, syscall.SIGUSR1, syscall.SIGUSR2)
	if err := unixsock.Send(conn, request, []*os.File{os.Stdin, os.Stdout, os.Stderr}); err != nil {
		return result, err
	}
	go func() {
		for s := range signals {
			_, _ = conn.Write([]byte{byte(s.(syscall.Signal))})
		}
	}()
	if _, err = unixsock.Receive(conn, &result, 0); result.Error != "" {
		result.Error = request.Args[0] + ": " + result.Error
	}
	return result, err
}

// parse reads the options that scripts really use. The caller's variables are
// always kept, as with -E. A request without arguments has nothing to do.
func parse(args, env []string) (wire.Command, error) {
	request := wire.Command{User: wire.Root, Env: slices.DeleteFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "HOME" || name == "USER" || name == "LOGNAME"
	})}
	var shell, onlyAsks bool
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		option := args[0]
		if args = args[1:]; option == "--" {
			break
		}
		letters, user, named := strings.Cut(shorten(option)[1:], "u")
		if named && user == "" && len(args) > 0 {
			user, args = args[0], args[1:]
		}
		if strings.Trim(letters, "EHiknsv") != "" || named && user == "" {
			return request, fmt.Errorf("%s is not supported in a sandbox\n%s", option, usage)
		}
		if named {
			request.User = user
		}
		shell, onlyAsks = shell || strings.ContainsAny(letters, "is"), onlyAsks || strings.ContainsAny(letters, "kv")
	}
	for ; len(args) > 0 && strings.Index(args[0], "=") > 0; args = args[1:] {
		request.Env = append(request.Env, args[0])
	}
	if request.Args = args; len(args) == 0 && shell {
		request.Args = []string{"bash"}
	} else if len(args) == 0 && !onlyAsks {
		return request, errors.New(usage)
	}
	return request, nil
}

// shorten returns a short option that has the same effect as a long one, or else the option
// itself.
func shorten(option string) string {
	switch name, value, _ := strings.Cut(option, "="); name {
	case "--user":
		return "-u" + value
	case "--preserve-env", "--set-home", "--non-interactive":
		return "-E"
	case "--login", "--shell":
		return "-s"
	}
	return option
}
