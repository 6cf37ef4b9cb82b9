package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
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
	s.add("POST /v1/leases", Leases, s.create, Doc{Summary: "Take a lease", Takes: timedOrder{}, Gives: Record{}})
	s.onLease("GET ", Doc{Summary: "Describe a lease", Gives: Record{}}, func(c call) error { return c.reply(c.lease.Record(), nil) })
	s.onLease("DELETE ", Doc{Summary: "Release a lease, and wait for its sandbox to stop"}, func(c call) error { return c.done(c.lease.Release(c.Context())) })
	s.onLease("POST /renew", Doc{Summary: "Move the deadline to this long from now", Takes: renewal{}, Gives: Record{}}, renew)
	s.onLease("GET /stream", Doc{Summary: "Upgrade to the WebSocket (subprotocol " + api.Protocol + ") that carries the Go client's Lease and Runner"}, s.stream)
	s.addRunnerRoutes()
	s.Mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		s.Fail(w, fault.Hint(fmt.Errorf("%.10s %.200q: %w", r.Method, r.URL.Path, api.ErrNotFound), "the routes are in /openapi.json"))
	})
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

func (s *Server) create(w http.ResponseWriter, r *http.Request, token *Token) error {
	var order timedOrder
	if err := Decode(w, r, &order); err != nil {
		return err
	}
	order.Order.Duration = time.Duration(order.Duration)
	lease, err := s.Create(r.Context(), token, order.Order)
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
