//go:build linux

package spawn

import "runtime"

// ReserveThreads makes the Go runtime start count threads now, so that it need not start any
// later.
func ReserveThreads(count int) {
	release := make(chan struct{})
	defer close(release)
	for holding := make(chan struct{}); ; <-holding {
		if threads, _ := runtime.ThreadCreateProfile(nil); threads >= count {
			return
		}
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread() // so that the runtime keeps the thread for reuse
			holding <- struct{}{}
			<-release
		}()
	}
}
