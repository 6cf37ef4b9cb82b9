package queue

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const scrapeTimeout = 5 * time.Second

type metrics struct{ deliveries, tasks *prometheus.CounterVec }

func (q *queue) addMetrics() {
	m, byState := q.server.Metrics, []string{"state"}
	q.metrics = metrics{
		deliveries: m.NewCounterVec(prometheus.CounterOpts{Name: "agentbox_deliveries_total", Help: "Webhooks, by how they were answered."}, byState),
		tasks:      m.NewCounterVec(prometheus.CounterOpts{Name: "agentbox_tasks_total", Help: "Tasks that have ended."}, byState),
	}
	m.NewGaugeFunc(prometheus.GaugeOpts{Name: "agentbox_tasks_open", Help: "Tasks that are queued or running."}, func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		n, _ := number(ctx, q.db, `SELECT COUNT(*) FROM tasks WHERE reported = 0`) // /readyz reports a database that is down
		return float64(n)
	})
}
