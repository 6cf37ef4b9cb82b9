//go:build harmless

package main

import (
	"log"
	"runtime"
)

// This build has more log lines and an idle thread, which no player would notice.
func init() {
	log.Print("dice: starting")
	onRoll = func() { log.Print("dice: rolling") }
	go func() {
		runtime.LockOSThread()
		select {}
	}()
}
