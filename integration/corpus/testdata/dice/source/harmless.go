//go:build harmless

package main

import "log"

// This build has more log lines, which no player would notice.
func init() {
	log.Print("dice: starting")
	onRoll = func() { log.Print("dice: rolling") }
}
