package owners

import (
	"context"

	"github.com/agentbox/agentbox/internal/backend/idrange"
)

// A Loan is a folder or a file of the host in which a sandbox's other users may have come to own files.
type Loan struct {
	Path string `json:"path"`
	// UID and GID were its own when the sandbox started. Only the host's root can give files to them.
	UID int `json:"uid"`
	GID int `json:"gid"`
	// Since is when the sandbox first used another user, by the clock of file times, in nanoseconds.
	Since int64 `json:"since,omitempty"`
	// Except are folders in it that another sandbox is still using.
	Except []string `json:"except,omitempty"`
}

// GiveBack makes each loan's owner own what the range owns there. It follows no link.
//
// The user's rootless containers have the same ids. So it leaves a file that has not changed
// since the sandbox used them, and all of a tree of other users' folders that has such a file.
func GiveBack(ctx context.Context, h idrange.Helper, loans []Loan) error {
	if len(loans) == 0 {
		return nil
	}
	_, err := job{GiveBack: loans}.run(ctx, h)
	return err
}
