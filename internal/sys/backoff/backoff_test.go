package backoff_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentbox/agentbox/internal/sys/backoff"
)

func TestPausesDoubleUpToTheLongestAndStartAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pauses := backoff.New(time.Second, 5*time.Second)
		for range 2 {
			began := time.Now()
			for _, want := range []time.Duration{1, 3, 7, 12, 17} {
				if err := pauses.Wait(t.Context()); err != nil || time.Since(began) != want*time.Second || pauses.Total() != want*time.Second {
					t.Fatalf("waited %v and counted %v, want %d s: %v", time.Since(began), pauses.Total(), want, err)
				}
			}
			pauses.Reset()
		}
	})
}

func TestSleepEndsWithItsContextAndGivesTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause, began := errors.New("the cause"), time.Now()
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		for _, d := range []time.Duration{time.Hour, 0} {
			if err := backoff.Sleep(ctx, d); !errors.Is(err, cause) || time.Since(began) != time.Second {
				t.Errorf("Sleep(%v) gave %v after %v", d, err, time.Since(began))
			}
		}
	})
}
