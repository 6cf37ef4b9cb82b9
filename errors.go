package agentbox

import (
	"errors"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/wire"
)

// Why a request was refused.
var (
	// ErrQuota is matched by every [QuotaError].
	ErrQuota = wire.ErrQuota
	// ErrInUse means that the kept sandbox is leased already.
	ErrInUse = errors.New("the sandbox is in use")
	// ErrUnenforceable means that the provider cannot enforce what was asked for.
	ErrUnenforceable = errors.New("cannot be enforced")
	// ErrUnavailable means that the provider cannot run on this machine at all.
	ErrUnavailable = errors.New("the provider is not available")
)

// Why a lease ended; see [Lease.Err].
var (
	ErrReleased = errors.New("the lease was released")
	ErrExpired  = fault.Exit(fault.StatusTimeout, errors.New("the lease expired"))
	// ErrClosed means that the sandbox is out of reach. It is also what the
	// calls of a Runner return once its lease has ended, for whatever reason.
	ErrClosed = wire.ErrClosed
)

// Why a command or a file operation failed. Those of package fs are used too.
var (
	ErrTimeout      = fault.Exit(fault.StatusTimeout, errors.New("timed out"))
	ErrOutOfMemory  = errors.New("the sandbox ran out of memory")
	ErrProcessLimit = wire.ErrProcessLimit
	ErrOutside      = wire.ErrOutside
	ErrReadOnly     = wire.ErrReadOnly
	ErrUser         = wire.ErrUser
)

// Hints returns the advice that comes with an error, such as how to make a
// limit enforceable.
func Hints(err error) []string { return fault.Hints(err) }
