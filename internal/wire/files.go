package wire

import (
	"io/fs"
	"time"
)

// The file operations. Each takes a File.
const (
	// OpRead answers with a FileInfo and the content as a byte stream.
	OpRead Op = "file.read"
	// OpWrite takes the content as a byte stream, with an empty reply.
	OpWrite Op = "file.write"
	// OpStat answers with a FileInfo.
	OpStat Op = "file.stat"
	// OpList answers with lists of FileInfo, of which the last is empty.
	OpList Op = "file.list"
	// OpRemove has an empty reply.
	OpRemove Op = "file.remove"
	// OpPack answers with a tar archive as a byte stream.
	OpPack Op = "file.pack"
	// OpUnpack takes a tar archive as a byte stream, with an empty reply.
	OpUnpack Op = "file.unpack"
)

// OpChanges takes a [Changes] and replies once it has noted the state of
// the root file system. After a second empty message it answers with what has
// changed since, as an OCI layer in a byte stream.
const OpChanges Op = "file.changes"

// Changes names the one folder that [OpChanges] leaves out, besides mounts.
type Changes struct {
	Except string `json:"except,omitempty"` // absolute; /tmp if empty
}

// A File names a path that must stay inside Root.
type File struct {
	Root string `json:"root"`
	// Exact refuses a Root that is itself reached through a symbolic link.
	Exact bool        `json:"exact,omitempty"`
	Path  string      `json:"path"`
	User  string      `json:"user,omitempty"`
	Mode  fs.FileMode `json:"mode,omitempty"` // for OpWrite
}

// FileInfo describes a file, or a symbolic link itself.
type FileInfo struct {
	Name     string      `json:"name"`
	Size     int64       `json:"size"`
	Mode     fs.FileMode `json:"mode"`
	Modified time.Time   `json:"modified"`
	Link     string      `json:"link,omitempty"` // where a symbolic link leads
}
