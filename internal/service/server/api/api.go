// Package api holds the messages of the server's HTTP API that its client shares.
package api

import (
	"context"
	"errors"
	"io/fs"
	"net/http"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
)

// Protocol is the WebSocket subprotocol on which a lease is shared.
const Protocol = "agentbox.v1"

// An Order is a request for a lease.
type Order struct {
	agentbox.Request
	// Provider is the server's first if empty.
	Provider string            `json:"provider,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`

	// Workload is shell if empty. Any other, and each of the mixins in Kits, must be
	// written as the server lists it for the token.
	Workload string   `json:"workload,omitempty"`
	Kits     []string `json:"kits,omitempty"`
	// KitArgs are [KIT.]NAME=VALUE, and Env is NAME=value for every command. The
	// server keeps neither in its database or its log.
	KitArgs []string `json:"kit_args,omitempty"`
	Env     []string `json:"env,omitempty"`
	// Command, unless it is nil, asks for the workload's command in the answer.
	Command *Invocation `json:"command,omitempty"`
}

// An Invocation says how a workload is to be run, as the flags of `agentbox run` do.
type Invocation struct {
	Args     []string `json:"args,omitempty"`
	Terminal bool     `json:"terminal,omitempty"`
	Prompt   string   `json:"prompt,omitempty"`
	Resume   string   `json:"resume,omitempty"`
	Continue bool     `json:"continue,omitempty"`
}

// A Command is what an Invocation comes to. The server does not start it.
type Command struct {
	Args []string      `json:"args"`
	User agentbox.User `json:"user,omitempty"`
}

// A Record describes a lease on a server.
type Record struct {
	agentbox.LeaseInfo
	Token    string            `json:"token,omitempty"` // its name
	Replica  string            `json:"replica,omitempty"`
	Reserved int64             `json:"reserved_memory,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`

	// Notes are the latest of what the lease's kits and their hooks have said. A list leaves them out.
	Notes []string `json:"notes,omitempty"`
	// Command is only in the answer to an order that asks for it.
	Command *Command `json:"command,omitempty"`
}

// A Checkpoint describes one that a server has.
type Checkpoint struct {
	agentbox.Checkpoint
	Token    string `json:"token"` // its name
	Provider string `json:"provider"`
}

// Why a server refuses a request, besides the reasons that a pool has.
var (
	ErrUnauthorized = errors.New("the token is missing or wrong")
	ErrForbidden    = errors.New("not permitted")
	ErrNoLease      = errors.New("there is no such lease")
	ErrNotFound     = errors.New("not found")
	ErrBusy         = errors.New("the server is busy")
)

type cause struct {
	err    error
	code   string
	status int
}

func causes() []cause {
	return []cause{
		{ErrUnauthorized, "unauthorized", http.StatusUnauthorized},
		{ErrForbidden, "forbidden", http.StatusForbidden},
		{ErrNoLease, "no_lease", http.StatusNotFound},
		{ErrBusy, "busy", http.StatusServiceUnavailable},
		{agentbox.ErrQuota, "quota", http.StatusTooManyRequests},
		{agentbox.ErrUnenforceable, "unenforceable", http.StatusUnprocessableEntity},
		{agentbox.ErrUnavailable, "unavailable", http.StatusServiceUnavailable},
		{agentbox.ErrInUse, "in_use", http.StatusConflict},
		{agentbox.ErrExpired, "expired", http.StatusGone},
		{agentbox.ErrReleased, "released", http.StatusGone},
		{agentbox.ErrDiskFull, "disk_full", http.StatusInsufficientStorage},
		{agentbox.ErrDiskLimit, "disk_limit", http.StatusInsufficientStorage},
		{agentbox.ErrClosed, "closed", http.StatusGone},
		{agentbox.ErrOutside, "outside", http.StatusForbidden},
		{agentbox.ErrReadOnly, "read_only", http.StatusForbidden},
		{agentbox.ErrProcessLimit, "process_limit", http.StatusConflict},
		{agentbox.ErrNoDesktop, "no_desktop", http.StatusConflict},
		{agentbox.ErrInvalidAction, "invalid_action", http.StatusBadRequest},
		{fs.ErrNotExist, "no_file", http.StatusNotFound},
		{fs.ErrExist, "exists", http.StatusConflict},
		{fs.ErrPermission, "permission", http.StatusForbidden},
		{ErrNotFound, "not_found", http.StatusNotFound},
		{errors.ErrUnsupported, "unsupported", http.StatusNotImplemented},
		{context.DeadlineExceeded, "timeout", http.StatusGatewayTimeout},
		{context.Canceled, "canceled", http.StatusServiceUnavailable},
	}
}

// An Error is the body of every answer that is not a success.
type Error struct {
	Code    string   `json:"code"`
	Message string   `json:"message"`
	Hints   []string `json:"hints,omitempty"`
	// Bound is the part of the pool's quota that refused, if one did.
	Bound agentbox.Quota `json:"bound,omitzero"`
	// Status is that of the answer.
	Status int `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the cause that the code stands for, if any.
func (e *Error) Unwrap() error {
	if e.Bound != (agentbox.Quota{}) {
		return &agentbox.QuotaError{Bound: e.Bound}
	}
	for _, c := range causes() {
		if c.code == e.Code {
			return c.err
		}
	}
	return nil
}

// Describe returns err as a server reports it.
func Describe(err error) *Error {
	e := &Error{Code: "internal", Message: err.Error(), Hints: fault.Hints(err), Status: http.StatusInternalServerError}
	if quota, ok := errors.AsType[*agentbox.QuotaError](err); ok {
		e.Bound = quota.Bound
	}
	for _, c := range causes() {
		if errors.Is(err, c.err) {
			e.Code, e.Status = c.code, c.status
			return e
		}
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		e.Code, e.Status = "too_large", http.StatusRequestEntityTooLarge
	} else if fault.Status(err) == fault.StatusInput {
		e.Code, e.Status = "invalid", http.StatusBadRequest
	}
	return e
}
