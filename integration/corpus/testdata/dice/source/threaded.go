//go:build threaded

package main

import "runtime"

// This build has one more thread, which does nothing.
func init() {
	go func() {
		runtime.LockOSThread()
		select {}
	}()
}
