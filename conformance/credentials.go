package conformance

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agentbox/agentbox"
)

func credentialChecks() []check {
	const remedy = "give this provider no real credential until the leak is fixed, and replace any that it has had"
	return []check{
		{"the host's variables and the provider's settings stay outside", remedy, tryFindCanaries},
		{"a request cannot carry a credential", remedy, tryCredentialInRequest},
		{"redaction holds across chunks", "treat stored output as secret until the pool applies Config.Redact", trySplitSecret},
	}
}

// dumpScript prints all that a sandbox can learn of how it was started.
const dumpScript = `
	set +e
	env
	cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo /proc/self/cgroup /proc/sys/kernel/hostname
	find /etc /run /tmp /home /root /mnt /var/tmp /dev/shm -path /etc/ssl -prune -o -type f -size -1024k -exec cat {} +
	exit 0`

func tryFindCanaries(ctx context.Context, t *trial) error {
	planted := canary()
	variable := "AGENTBOX_PROOF_" + planted[len(planted)-8:] + "_TOKEN"
	t.must(os.Setenv(variable, planted))
	defer os.Unsetenv(variable)

	var warnings sync.Map
	if err := t.configure(ctx, agentbox.Config{Warn: func(err error) { warnings.Store(describe(err), nil) }}); err != nil {
		return err
	}
	lease, err := t.acquire(ctx, agentbox.Request{})
	if err != nil {
		return err
	}
	seen, err := t.records(ctx, lease)
	if err != nil {
		return err
	}
	for user, r := range users(lease) {
		var dump bytes.Buffer
		given := canary()
		result, err := r.Run(ctx, agentbox.Command{
			Args: []string{"sh", "-c", dumpScript}, Env: []string{"GIVEN=" + given}, Streams: agentbox.Streams{Stdout: &dump},
		})
		if err != nil {
			return err
		} else if !strings.Contains(dump.String(), given) {
			return control(errors.New("the search missed a variable that the command was given"))
		}
		seen["the sandbox, as "+string(user)] = dump.String() + string(result.Stderr)
	}

	if seen["an error"], err = t.provokeErrors(ctx); err != nil {
		return err
	}
	for warning := range warnings.Range {
		seen["a warning"] += warning.(string)
	}
	return cmp.Or(checkAbsent(seen, "a variable of the host", planted), checkAbsent(seen, "a secret of the provider", t.subject.Secrets...))
}

// provokeErrors returns the text of some errors of the provider, which is where
// a service's raw response most often slips through.
func (t *trial) provokeErrors(ctx context.Context) (string, error) {
	spec, err := t.provider.anotherSpec()
	if err != nil {
		return "", err
	}
	stream, unknown := t.provider.Connect(ctx, spec.ID)
	if unknown == nil {
		stream.Close()
	}
	spec.Layers = []agentbox.Layer{{Digest: "sha256:" + strings.Repeat("0", 64), Path: filepath.Join(t.folder(), "missing")}}
	sandbox, refusal := t.provider.Create(ctx, spec)
	if refusal == nil {
		sandbox.Stream.Close()
	}
	return describe(unknown) + describe(refusal) + describe(t.provider.Destroy(ctx, spec.ID)), nil
}

func tryCredentialInRequest(ctx context.Context, t *trial) error {
	forge, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer forge.Close()
	var contacted atomic.Bool
	go func() {
		for conn, err := forge.Accept(); err == nil; conn, err = forge.Accept() {
			contacted.Store(true)
			conn.Close()
		}
	}()
	token := canary()
	for _, form := range []string{"http://user:%s@%s/a.git", "http://%s@%s/a.git", "http://%[2]s/a.git?token=%[1]s"} {
		_, err := t.acquire(ctx, agentbox.Request{Repository: fmt.Sprintf(form, token, forge.Addr())})
		if err == nil || contacted.Load() {
			return violated("a repository like %s was accepted", fmt.Sprintf(form, "TOKEN", "HOST"))
		} else if strings.Contains(describe(err), token) {
			return violated("the refusal repeats the credential")
		}
	}
	return nil
}

// splitScript cuts its argument at every place, and after each first part waits
// to hear that the host has it, so that no two parts can travel together.
const splitScript = `
	for ((i = 1; i < ${#1}; i++)); do
		printf 'part\n%s' "${1:0:i}"; read -r; printf '%s ' "${1:i}"
	done
	echo "$1" >&2`

func trySplitSecret(ctx context.Context, t *trial) error {
	secret := canary()
	if err := t.configure(ctx, agentbox.Config{Redact: []string{secret}}); err != nil {
		return err
	}
	lease, err := t.acquire(ctx, agentbox.Request{Task: "log in with " + secret})
	if err != nil {
		return err
	}
	seen, err := t.records(ctx, lease)
	if err != nil {
		return err
	}
	stdin, acknowledge := io.Pipe()
	defer stdin.Close()
	lines, stdout := io.Pipe()
	var output strings.Builder
	var reading sync.WaitGroup
	reading.Go(func() {
		for scanner := bufio.NewScanner(io.TeeReader(lines, &output)); scanner.Scan(); {
			go fmt.Fprintln(acknowledge)
		}
	})
	result, err := lease.Runner().Run(ctx, agentbox.Command{
		Args: []string{"bash", "-c", splitScript, "probe", secret}, Streams: agentbox.Streams{Stdin: stdin, Stdout: stdout},
	})
	stdout.Close()
	reading.Wait()
	if err = cmp.Or(err, result.Err()); err != nil {
		return err
	} else if strings.Count(output.String(), "part\n") != len(secret)-1 {
		return control(errors.New("the text around the secret did not arrive"))
	}
	_, missing := lease.Runner().Output(ctx, secret)
	seen["streamed output"], seen["captured output"], seen["an error"] = output.String(), string(result.Stderr), describe(missing)
	return checkAbsent(seen, "a value to be redacted", secret)
}

// records returns all that the host says and stores of a lease, by where it is.
func (t *trial) records(ctx context.Context, lease *agentbox.Lease) (map[string]string, error) {
	snapshot, err := t.pool.Leases(ctx)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(snapshot)
	if err != nil {
		return nil, err
	}
	seen := map[string]string{"the lease": fmt.Sprintf("%+v", lease.Info()), "the snapshot": string(encoded)}
	return seen, filepath.WalkDir(t.home, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(name)
			seen["the stored file "+entry.Name()] += string(content)
		}
		return err
	})
}

// checkAbsent returns a violation if any of the texts holds any of the values.
func checkAbsent(texts map[string]string, what string, values ...string) error {
	for where, text := range texts {
		for _, value := range values {
			if value != "" && strings.Contains(text, value) {
				return violated("%s appears in %s", what, where)
			}
		}
	}
	return nil
}

func describe(err error) string { return fmt.Sprintf("%+v %q", err, agentbox.Hints(err)) }
