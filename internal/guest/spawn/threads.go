//go:build linux

package spawn

import "runtime"

// ReserveThreads has Go start now as many threads as it will want, so that it starts none later.
func ReserveThreads(count int) {
	release := make(chan struct{})
	defer close(release)
	for holding := make(chan struct{}); ; <-holding {
		if threads, _ := runtime.ThreadCreateProfile(nil); threads >= count {
			return
		}
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread() // which leaves the thread to Go
			holding <- struct{}{}
			<-release
		}()
	}
}
