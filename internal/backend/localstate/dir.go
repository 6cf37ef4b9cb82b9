// Package localstate is the folder of a local sandbox: its record, its log and its
// files. The guest links it too, to clean up after an owner that was killed.
package localstate

import "path/filepath"

// A Dir is the folder of one local sandbox.
type Dir string

// Log is the guest's stderr. It is locked for exactly as long as the guest
// has it open, which is how anyone can tell that the sandbox is running.
func (d Dir) Log() string { return filepath.Join(string(d), "guest.log") }

// Files holds what the sandbox has written.
func (d Dir) Files() string { return filepath.Join(string(d), "files") }
