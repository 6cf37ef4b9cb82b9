package hosted

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox"
	_ "github.com/agentbox/agentbox/imagebuilder" // which a pool needs
	"github.com/agentbox/agentbox/internal/backend/upload"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// Term is how long a machine is rented for. While its stream is open the term
// starts again every minute, so a machine that nobody holds is soon not billed.
const Term = 5 * time.Minute

const (
	guestProgram = "agentbox-guest"
	bootTimeout  = 2 * time.Minute
	overhead     = 256 << 20 // the memory that a machine needs besides its workload's
)

// A Vendor rents out machines, each named by its sandbox's ID. The methods that
// it shares with [agentbox.Provider] have the same contract.
type Vendor interface {
	Name() string
	// Keeps reports whether a stopped machine's files can be kept.
	Keeps() bool
	// Rent starts a machine that has no way out to the network and ends after a
	// [Term], and on it `agentbox machine ID DIGEST`. It returns the stream's URL.
	Rent(ctx context.Context, r Rental) (string, error)
	// Find returns the stream's URL for a running machine.
	Find(ctx context.Context, id string) (string, error)
	// Extend has a machine end one [Term] from now.
	Extend(ctx context.Context, id string) error
	Stop(ctx context.Context, id string) error
	Destroy(ctx context.Context, id string) error
	List(ctx context.Context, owner string) ([]agentbox.Listing, error)
}

// A Rental asks for a machine of at least this size.
type Rental struct {
	ID     string  `json:"-"`
	Digest string  `json:"-"`
	Owner  string  `json:"owner"`
	Keep   bool    `json:"keep"`
	CPUs   float64 `json:"cpus"`
	Memory int64   `json:"memory"`
}

type provider struct {
	Vendor
	secret string
	guest  func() (agentbox.Layer, error)
}

// New returns the provider of a vendor's machines. Their keys are derived from
// secret, so any process that has it can reconnect, and none is stored.
func New(vendor Vendor, secret string) agentbox.Provider {
	return &provider{vendor, secret, sync.OnceValues(func() (guest agentbox.Layer, err error) {
		if guest.Path, err = Program(guestProgram); err == nil {
			guest.Digest, err = identify(guest.Path)
		}
		return guest, err
	})}
}

// Program finds the build of one of agentbox's programs that rented machines can run.
func Program(name string) (string, error) {
	for _, candidate := range []string{name + "-linux-amd64", name} {
		path, _ := home.Program(candidate)
		if file, err := elf.Open(path); err == nil {
			if file.Close(); file.Machine == elf.EM_X86_64 {
				return path, upload.CheckStatic(path)
			}
		}
	}
	return "", fault.Hint(fmt.Errorf("there is no %s for Linux on x86-64", name),
		fmt.Sprintf("put one beside agentbox: GOOS=linux GOARCH=amd64 CGO_ENABLED=0 go build -o %[1]s-linux-amd64 ./cmd/%[1]s", name))
}

func (p *provider) Capabilities() agentbox.Capabilities {
	return agentbox.Capabilities{ReadOnlyMounts: true, Keep: p.Keeps(), ProcessLimit: true, DiskLimit: true}
}

func (p *provider) key(id string) string {
	mac := hmac.New(sha256.New, []byte(p.secret))
	mac.Write([]byte("machine " + id))
	return hex.EncodeToString(mac.Sum(nil))
}

// check finds what would fail anyway, before there is a machine to pay for.
func check(spec agentbox.Spec) error {
	for _, l := range spec.Layers {
		if _, err := os.Stat(l.Path); err != nil {
			return fmt.Errorf("layer %s: %w", l.Digest, err)
		}
	}
	return nil
}

func (p *provider) Create(ctx context.Context, spec agentbox.Spec) (made agentbox.Sandbox, err error) {
	guest, err := p.guest()
	if err != nil {
		return made, err
	}
	if err := check(spec); err != nil {
		return made, err
	}
	size := spec.Limits.Or(spec.Defaults)
	url, err := p.Rent(ctx, Rental{spec.ID, Digest(p.key(spec.ID)), spec.Owner, spec.Keep, size.CPUs, size.Memory + overhead})
	if err != nil {
		return made, err
	}
	var reply answer
	if made.Stream, err = p.open(ctx, spec.ID, url, func(socket *websocket.Conn) (err error) {
		reply, err = send(ctx, socket, spec, guest)
		return err
	}); err != nil {
		return made, err
	}
	made.Linger, made.Limits, made.NotApplied = linger, reply.Limits, map[string]error{}
	for name, reason := range reply.NotApplied {
		made.NotApplied[fault.Printable(name)] = answer{Error: reason}.err()
	}
	return made, nil
}

func (p *provider) Connect(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	url, err := p.Find(ctx, id)
	if err != nil && Gone(err) == nil {
		return nil, fmt.Errorf("%w: its machine is gone", agentbox.ErrClosed)
	} else if err != nil {
		return nil, err
	}
	return p.open(ctx, id, url, func(socket *websocket.Conn) error {
		_, err := ask(ctx, socket, order{Version: version})
		return err
	})
}

// open returns a machine's stream, and keeps the machine rented until that is closed.
func (p *provider) open(ctx context.Context, id, url string, begin func(*websocket.Conn) error) (io.ReadWriteCloser, error) {
	socket, err := p.dial(ctx, id, url)
	if err != nil {
		return nil, err
	}
	held, release := context.WithCancel(context.WithoutCancel(ctx))
	go everyMinute(held, func() { _ = p.Extend(held, id) }) // after a failure there are more chances within the term
	if err := begin(socket); err != nil {
		release()
		_ = socket.CloseNow()
		return nil, err
	}
	go everyMinute(held, func() { _ = socket.Write(held, websocket.MessageBinary, nil) }) // proxies end an idle socket
	return newStream(socket, release), nil
}

// everyMinute calls do now, and again until ctx ends.
func everyMinute(ctx context.Context, do func()) {
	for tick := time.Tick(time.Minute); ctx.Err() == nil; {
		do()
		select {
		case <-ctx.Done():
		case <-tick:
		}
	}
}

// dial outwaits the start of the machine's program, for which vendors give no event.
func (p *provider) dial(ctx context.Context, id, url string) (*websocket.Conn, error) {
	if err := CheckURL(url); err != nil {
		return nil, fmt.Errorf("the machine's address: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout, fault.Hint(
		fmt.Errorf("it did not listen within %v", bootTimeout), "check that the machine's image has agentbox on its PATH"))
	defer cancel()
	options := &websocket.DialOptions{HTTPClient: client(), HTTPHeader: http.Header{KeyHeader: {p.key(id)}}}
	pauses := backoff.New(10*time.Millisecond, time.Second)
	for {
		socket, response, err := websocket.Dial(ctx, url, options) //nolint:bodyclose // Dial does
		if err == nil {
			return socket, nil
		} else if response != nil && response.StatusCode == http.StatusUnauthorized {
			return nil, errors.New("reach the machine: it was rented with another token")
		}
		if err := pauses.Wait(ctx); err != nil {
			return nil, fmt.Errorf("reach the machine: %w", err)
		}
	}
}
