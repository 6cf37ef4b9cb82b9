package idrange

import (
	"encoding/json"
	"errors"
	"os"
)

var (
	// ErrNotMapped marks a failure of newuidmap or newgidmap.
	ErrNotMapped = errors.New("the range of ids cannot be mapped")
	// ErrNoNamespace means that a helper could not be started in a user namespace.
	ErrNoNamespace = errors.New("no user namespace can be made")
)

// A Helper gives a user who is not root all rights over a sandbox's files. It is the guest's
// program as root of a user namespace. The range has the ids of [Lent] there, so the same code
// serves in a helper and as the host's root.
type Helper struct {
	Program string
	// Range may be zero, which leaves the helper with the user's own files.
	Range Range
}

// Serve is the helper's side of [Helper.Run]. Its input arrives once it has its ids.
func Serve[In, Out any](do func(In) (Out, error)) error {
	var input In
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		return err
	}
	output, err := do(input)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(output)
}
