package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics are the server's own. The values of their labels must come from a small set.
type metrics struct {
	requests, leasesRefused, leasesEnded *prometheus.CounterVec
	takenOver, denials                   prometheus.Counter
	leaseStart                           prometheus.Histogram
}

// addMetrics registers the server's metrics, and the route that serves them.
func (s *Server) addMetrics() {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.Metrics = promauto.With(registry)

	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return s.Metrics.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	s.metrics = metrics{
		requests:      counter("agentbox_requests_total", "Requests that were answered.", "route", "status"),
		leasesRefused: counter("agentbox_leases_refused_total", "Leases that were not granted.", "code"),
		leasesEnded:   counter("agentbox_leases_ended_total", "Leases that have ended.", "why"),
		takenOver:     counter("agentbox_leases_taken_over_total", "Leases of dead replicas that this one has kept going.").WithLabelValues(),
		denials:       counter("agentbox_network_denials_total", "Connections and requests that a gateway refused.").WithLabelValues(),
		leaseStart: s.Metrics.NewHistogram(prometheus.HistogramOpts{
			Name: "agentbox_lease_start_seconds", Help: "Time from a request to its lease.",
			Buckets: []float64{.005, .01, .025, .05, .1, .25, 1, 5, 30, 300},
		}),
	}

	gauge := func(name, help string, read func() float64) {
		s.Metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	gauge("agentbox_leases", "Leases that this replica holds.", s.sumOverLeases(func(*Lease) int64 { return 1 }))
	gauge("agentbox_reserved_memory_bytes", "Memory that they reserve.", s.sumOverLeases(func(l *Lease) int64 { return l.admitted.Reserved }))
	gauge("agentbox_requests_in_flight", "Requests and streams in progress.", func() float64 { return float64(len(s.inFlight)) })

	page := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	s.add("GET /metrics", Metrics, func(w http.ResponseWriter, r *http.Request, _ *Token) error {
		page.ServeHTTP(w, r)
		return nil
	}, Doc{Summary: "Metrics for Prometheus", Gives: "text/plain"})
}

func (s *Server) sumOverLeases(value func(*Lease) int64) func() float64 {
	return func() (total float64) {
		for _, lease := range s.held.Range {
			total += float64(value(lease.(*Lease)))
		}
		return total
	}
}
