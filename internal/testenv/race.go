//go:build race

package testenv

// raceEnabled says that this test runs under the race detector.
const raceEnabled = true
