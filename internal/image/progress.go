package image

import "sync"

// Sequence returns a Progress that reports each step as finished when the next begins.
func Sequence(report func(Step)) Progress {
	var (
		mu   sync.Mutex
		last Step
	)
	return func(step string, done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		if last.Step != step && last.Step != "" {
			last.Finished = true
			report(last)
		}
		if last = (Step{Step: step, Done: done, Total: total}); step != "" {
			report(last)
		}
	}
}
