package filelock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestOneHolderAtATimeEvenIfEachRemovesTheFile(t *testing.T) {
	name := filepath.Join(t.TempDir(), "lock")
	var holders atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 20 {
				lock, err := Lock(t.Context(), name)
				if err != nil || holders.Add(1) != 1 {
					t.Errorf("a second holder, or %v", err)
				}
				time.Sleep(10 * time.Microsecond)
				holders.Add(-1)
				os.Remove(name)
				lock.Close()
			}
		})
	}
	all.Wait()
}

func TestAWaitThatWasGivenUpKeepsNothing(t *testing.T) {
	name := filepath.Join(t.TempDir(), "lock")
	lock, err := TryLock(name)
	if _, second := TryLock(name); err != nil || !errors.Is(second, ErrHeld) || !Held(name) {
		t.Fatal(err, second)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := Lock(ctx, name); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
	lock.Close()
	if lock, err = Lock(t.Context(), name); err != nil {
		t.Fatal(err)
	}
	lock.Close()
}
