//go:build linux

package sudo

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
	"github.com/agentbox/agentbox/internal/wire"
)

// systemFolders hold the programs that sudo finds whatever the caller's PATH is.
const systemFolders = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// forwarded are the signals that reach the command.
var forwarded = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// Main is the shim, by the name sudo. It returns the exit status.
func Main(args []string) int {
	status, err := sudo(args)
	return report("sudo", status, err)
}

// SwitchUser is the shim by the name su or runuser. It runs the image's program of that name
// as root, which therefore asks for no password.
func SwitchUser(name string, args []string) int {
	program := ImageProgram(name)
	if program == "" {
		return report(name, 127, errors.New("command not found"))
	}
	if os.Geteuid() == 0 {
		return report(name, 126, syscall.Exec(program, append([]string{name}, args...), os.Environ()))
	}
	status, err := sudo(append([]string{"--", program}, args...))
	return report(name, status, err)
}

// ImageProgram returns the path of the image's own sudo, su or runuser, or "" if it has none.
func ImageProgram(name string) string {
	for _, dir := range []string{"/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/"} {
		if _, err := os.Stat(dir + name); err == nil {
			return dir + name
		}
	}
	return ""
}

func report(name string, status int, err error) int {
	if err == nil {
		return status
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	return cmp.Or(status, 1)
}

func sudo(args []string) (int, error) {
	o, err := parse(args)
	if err != nil {
		return 0, err
	}
	if o.has("Vh") {
		fmt.Println("agentbox's sudo\n" + usage)
		return 0, nil
	}
	_ = os.Setenv("PATH", withSystemFolders(os.Getenv("PATH"))) // fails only for a bad name
	request, err := o.request(account.Read())
	if err != nil {
		return 0, err
	}
	if o.has("l") {
		request.Args = nil
	}
	status, err := call(request)
	if err != nil || !o.has("l") {
		return status, err
	}
	if len(o.args) == 0 {
		fmt.Println("You may run the following commands:\n    (ALL : ALL) NOPASSWD: ALL")
		return 0, nil
	}
	program, err := exec.LookPath(o.args[0])
	if err != nil {
		return 0, fmt.Errorf("%s: command not found", o.args[0])
	}
	fmt.Println(strings.Join(append([]string{program}, o.args[1:]...), " "))
	return 0, nil
}

func withSystemFolders(search string) string {
	folders := strings.FieldsFunc(search, func(r rune) bool { return r == ':' })
	for dir := range strings.SplitSeq(systemFolders, ":") {
		if !slices.Contains(folders, dir) {
			folders = append(folders, dir)
		}
	}
	return strings.Join(folders, ":")
}

// request returns the command that the options ask for. Without arguments it only asks whether
// the caller may use sudo. The caller's variables are kept, since the proxy's are among them.
func (o options) request(files account.Files) (request wire.Command, err error) {
	uid := strconv.Itoa(os.Getuid())
	if request.User = cmp.Or(o.user, wire.Root); o.group != "" {
		request.User = cmp.Or(o.user, uid) + ":" + o.group
	}
	target, err := files.Lookup(request.User)
	if err != nil {
		return request, err
	}
	caller, _ := files.Lookup(uid) // it only gives the name
	request.Args = o.args
	if o.has("is") {
		if request.Args = []string{target.Shell}; o.has("i") {
			request.Args = append(request.Args, "-l")
		} else if shell := os.Getenv("SHELL"); shell != "" {
			request.Args[0] = shell
		}
		if len(o.args) > 0 {
			request.Args = append(request.Args, "-c", shellLine(o.args))
		}
	}
	request.Env = slices.Concat(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "HOME" || name == "USER" || name == "LOGNAME" || name == "SHELL"
	}), []string{
		"SUDO_USER=" + caller.Name, "SUDO_UID=" + uid, "SUDO_GID=" + strconv.Itoa(os.Getgid()),
		fmt.Sprintf("SUDO_COMMAND=%.4096s", strings.Join(request.Args, " ")),
	}, o.env)
	if request.Dir = o.dir; !path.IsAbs(o.dir) && (o.dir != "" || !o.has("i")) {
		dir, err := os.Getwd()
		if err != nil {
			return request, err
		}
		request.Dir = path.Join(dir, o.dir)
	}
	return request, nil
}

// shellLine quotes words for a shell, but leaves it their variables to expand, as scripts expect of -i and -s.
func shellLine(words []string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$(", `\$(`, "${", `\${`, "$[", `\$[`)
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = `"` + escape.Replace(word) + `"`
	}
	return strings.Join(quoted, " ")
}

// call has the guest run a command, and returns its exit status.
func call(request wire.Command) (int, error) {
	conn, err := net.DialUnix("unix", nil, address())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	signals, streams := make(chan os.Signal, 8), []*os.File{os.Stdin, os.Stdout, os.Stderr}
	signal.Notify(signals, forwarded...)
	if len(request.Args) > 0 && atTerminal() {
		r, err := startRelay()
		if err != nil {
			return 0, fmt.Errorf("open a terminal: %w", err)
		}
		defer r.finish()
		streams, request.Terminal, request.Args = r.streams(), &wire.Size{}, inSession(request.Args)
	} else {
		signal.Notify(signals, syscall.SIGWINCH)
	}
	if err := unixsock.Send(conn, request, streams); err != nil {
		return 0, err
	}
	go func() {
		for s := range signals {
			_, _ = conn.Write([]byte{byte(s.(syscall.Signal))}) // the reply says if the guest has gone
		}
	}()
	var result outcome
	if _, err := unixsock.Receive(conn, &result, 0); err != nil || result.Error == "" {
		return result.Status, err
	}
	return result.Status, errors.New(result.Error)
}
