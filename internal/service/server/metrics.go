package server

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Registry holds metrics and writes them in Prometheus's text format. The usual
// client library would add its start-up time to every agentbox command.
type Registry struct {
	mu       sync.Mutex
	families map[string]*family
}

type family struct {
	kind, help string
	series     []string // what follows the name, in the order of first use
	values     map[string]float64
	read       func(context.Context) float64
}

// with calls use on the family of this name, which it makes if need be.
func (m *Registry) with(name, kind, help string, use func(*family)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.families == nil {
		m.families = map[string]*family{}
	}
	if m.families[name] == nil {
		m.families[name] = &family{kind: kind, help: help, values: map[string]float64{}}
	}
	use(m.families[name])
}

func (f *family) add(series string, n float64) {
	if _, known := f.values[series]; !known {
		f.series = append(f.series, series)
	}
	f.values[series] += n
}

// Count adds one to a counter. Labels are names and values in turn, and the
// values must come from a small set of ASCII words.
func (m *Registry) Count(name, help string, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", pair[0], pair[1]))
	}
	m.with(name, "counter", help, func(f *family) { f.add(strings.TrimSuffix("{"+strings.Join(pairs, ",")+"}", "{}"), 1) })
}

// Time adds a duration to a histogram.
func (m *Registry) Time(name, help string, d time.Duration) {
	m.with(name, "histogram", help, func(f *family) {
		for _, bound := range []float64{.005, .01, .025, .05, .1, .25, 1, 5, 30, 300} {
			var within float64
			if d.Seconds() <= bound {
				within = 1
			}
			f.add(fmt.Sprintf(`_bucket{le="%v"}`, bound), within)
		}
		f.add(`_bucket{le="+Inf"}`, 1)
		f.add("_sum", d.Seconds())
		f.add("_count", 1)
	})
}

// Gauge has read called at every scrape.
func (m *Registry) Gauge(name, help string, read func(context.Context) float64) {
	m.with(name, "gauge", help, func(f *family) { f.read = read })
}

func (m *Registry) serve(w http.ResponseWriter, r *http.Request, _ *Token) error {
	m.mu.Lock()
	families := maps.Clone(m.families)
	m.mu.Unlock()
	var page bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(families)) {
		f := families[name]
		fmt.Fprintf(&page, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, f.help, f.kind)
		if f.read != nil {
			fmt.Fprintln(&page, name, f.read(r.Context()))
		}
		m.mu.Lock()
		for _, series := range f.series {
			fmt.Fprintln(&page, name+series, f.values[series])
		}
		m.mu.Unlock()
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, err := page.WriteTo(w)
	return err
}

func (s *Server) addGauges() {
	sum := func(of func(*Lease) int64) func(context.Context) float64 {
		return func(context.Context) (total float64) {
			for _, lease := range s.held.Range {
				total += float64(of(lease.(*Lease)))
			}
			return total
		}
	}
	s.Metrics.Gauge("agentbox_leases", "Leases that this replica holds.", sum(func(*Lease) int64 { return 1 }))
	s.Metrics.Gauge("agentbox_reserved_memory_bytes", "Memory that they reserve.", sum(func(l *Lease) int64 { return l.admitted.Reserved }))
	s.Metrics.Gauge("agentbox_requests_in_flight", "Requests and streams in progress.", func(context.Context) float64 { return float64(len(s.inFlight)) })
	s.Metrics.Gauge("go_goroutines", "Goroutines that exist.", func(context.Context) float64 { return float64(runtime.NumGoroutine()) })
}
