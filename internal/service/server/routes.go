package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/dashboard"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

func (s *Server) addRoutes() {
	s.public("GET /healthz", "Answers while the process runs", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	s.public("GET /readyz", "Answers 200 while the database does, and this replica counts as alive", s.ready)
	s.public("GET /openapi.json", "This description", s.openAPI)
	s.Mux.Handle("GET /{$}", dashboard.Handler())
	s.add("GET /v1/denials", Leases, s.listDenials, Doc{Summary: "The latest refusals of the leases' gateways, newest first", Gives: []denial{}})
	s.add("GET /v1/leases", Leases, func(w http.ResponseWriter, r *http.Request, token *Token) error {
		records, err := s.List(r.Context(), token)
		return Reply(w, records, err)
	}, Doc{Summary: "List the token's leases, oldest first", Gives: []Record{}})
	s.add("POST /v1/leases", Leases, s.takeLease, Doc{Summary: "Take a lease", Takes: timedOrder{}, Gives: Record{}})
	s.onLease("GET ", Doc{Summary: "Describe a lease", Gives: Record{}}, func(c call) error { return c.reply(c.lease.Record(), nil) })
	s.onLease("DELETE ", Doc{Summary: "Release a lease, and wait for its sandbox to stop"}, func(c call) error { return c.done(c.lease.Release(c.Context())) })
	s.onLease("POST /renew", Doc{Summary: "Move the deadline to this long from now", Takes: renewal{}, Gives: Record{}}, renew)
	s.onLease("GET /stream", Doc{Summary: "Upgrade to the WebSocket (subprotocol " + api.Protocol + ") that carries the Go client's Lease and Runner"}, s.stream)
	s.addRunnerRoutes()
	s.addCheckpointRoutes()
	s.Mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		s.Fail(w, fault.Hint(fmt.Errorf("%.10s %.200q: %w", r.Method, r.URL.Path, api.ErrNotFound), "the routes are in /openapi.json"))
	})
}

type (
	labelling struct {
		Label string `json:"label,omitempty"`
	}
	restoration struct {
		Checkpoint string `json:"checkpoint"`
	}
)

func (s *Server) addCheckpointRoutes() {
	s.onLease("POST /checkpoints", Doc{Summary: "Take a checkpoint of the lease's files", Takes: labelling{}, Gives: Checkpoint{}}, func(c call) error {
		var body labelling
		if err := c.decode(&body); err != nil {
			return err
		}
		return c.reply(s.Checkpoint(c.Context(), c.token, c.lease, body.Label))
	})
	s.onLease("POST /restore", Doc{
		Summary: "Start the lease again on the files of one of its checkpoints, and give the checkpoint that undoes this", Takes: restoration{}, Gives: Checkpoint{},
	}, func(c call) error {
		var body restoration
		if err := c.decode(&body); err != nil {
			return err
		}
		return c.reply(s.Restore(c.Context(), c.token, c.lease, body.Checkpoint))
	})
	s.add("GET /v1/checkpoints", Leases, func(w http.ResponseWriter, r *http.Request, token *Token) error {
		all, err := s.Checkpoints(r.Context(), token)
		lease := r.URL.Query().Get("lease")
		return Reply(w, slices.DeleteFunc(all, func(c Checkpoint) bool { return lease != "" && c.Lease != lease }), err)
	}, Doc{Summary: "List the token's checkpoints, or one lease's, oldest first", Query: "lease", Gives: []Checkpoint{}})
	s.add("DELETE /v1/checkpoints/{id}", Leases, func(w http.ResponseWriter, r *http.Request, token *Token) error {
		return call{w: w}.done(s.RemoveCheckpoint(r.Context(), token, r.PathValue("id")))
	}, Doc{Summary: "Delete a checkpoint"})
	s.add("POST /v1/checkpoints/{id}/fork", Leases, func(w http.ResponseWriter, r *http.Request, token *Token) error {
		// Only a request whose body is unread can be relayed.
		if _, err := s.findCheckpoint(r.Context(), token, r.PathValue("id")); err != nil {
			return err
		}
		return serveOrder(w, r, func(order Order) (*Lease, error) { return s.Fork(r.Context(), token, r.PathValue("id"), order) })
	}, Doc{Summary: "Take a lease that starts from a checkpoint", Takes: timedOrder{}, Gives: Record{}})
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	if url, _ := s.Replica.Locate(ctx, s.Replica.ID); url == "" {
		s.Fail(w, fmt.Errorf("%w: it has lost its database", api.ErrBusy))
		return
	}
	fmt.Fprintln(w, "ok")
}

// A duration is written like "90s", or as a number of nanoseconds.
type duration time.Duration

func (d *duration) UnmarshalJSON(data []byte) (err error) {
	var text string
	if json.Unmarshal(data, &text) == nil && text != "" {
		*(*time.Duration)(d), err = time.ParseDuration(text)
	} else {
		err = json.Unmarshal(data, (*int64)(d))
	}
	if err != nil || *d != 0 && time.Duration(*d) < time.Millisecond {
		return fmt.Errorf(`%.40s is no length of time: want one like "90s" or "2h"`, data)
	}
	return nil
}

type timedOrder struct {
	Order
	Duration duration `json:"duration,omitempty"`
}

func (s *Server) takeLease(w http.ResponseWriter, r *http.Request, token *Token) error {
	return serveOrder(w, r, func(order Order) (*Lease, error) { return s.Create(r.Context(), token, order) })
}

// serveOrder answers with the lease that take makes of the request's order.
func serveOrder(w http.ResponseWriter, r *http.Request, take func(Order) (*Lease, error)) error {
	var order timedOrder
	if err := Decode(w, r, &order); err != nil {
		return err
	}
	order.Order.Duration = time.Duration(order.Duration)
	lease, err := take(order.Order)
	if err != nil {
		return err
	} else if r.Context().Err() != nil { // nobody will learn its ID
		return lease.Release(context.WithoutCancel(r.Context()))
	}
	record := lease.Record()
	record.Command = lease.command
	return Reply(w, record, nil)
}

type renewal struct {
	Duration duration `json:"duration"`
}

func renew(c call) error {
	var body renewal
	if err := c.decode(&body); err != nil {
		return err
	}
	err := c.lease.Renew(c.Context(), time.Duration(body.Duration))
	return c.reply(c.lease.Record(), err)
}

func (s *Server) stream(c call) error {
	s.streams.Add(1)
	defer s.streams.Done()
	socket, err := websocket.Accept(c.w, c.Request, &websocket.AcceptOptions{Subprotocols: []string{api.Protocol}})
	if err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.Context()))
	defer cancel()
	go func() { // proxies close a connection that is idle
		for backoff.Sleep(ctx, 25*time.Second) == nil {
			if socket.Ping(ctx) != nil {
				return
			}
		}
	}()
	share := c.lease.Lend
	if c.token.Can(Host) {
		share = c.lease.Share
	}
	share(ctx, websocket.NetConn(ctx, socket, websocket.MessageBinary))
	return nil
}
