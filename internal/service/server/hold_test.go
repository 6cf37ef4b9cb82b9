package server_test

import (
	"testing"
	"time"

	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestAHoldLastsAsLongAsItsConnection(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, withTokens(servertest.Token("user", server.Leases)))
	holder, observer := connect(t, s, "user"), connect(t, s, "user")
	record := must(holder.Create(t.Context(), client.Order{}))(t)
	lease := must(holder.Open(t.Context(), record.ID))(t)
	is(t, lease.Hold(t.Context()), nil)
	is(t, lease.Renew(t.Context(), time.Millisecond), nil)
	testenv.Sh(t, lease.Runner(), "sleep 0.1")
	is(t, s.Sweep(t.Context()), nil)
	testenv.Sh(t, lease.Runner(), "true")

	is(t, holder.Close(), nil)
	eventually(t, "the lease has expired", func() bool { return len(must(observer.List(t.Context()))(t)) == 0 })
}
