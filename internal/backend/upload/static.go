package upload

import (
	"debug/elf"
	"fmt"
	"slices"

	"github.com/agentbox/agentbox/internal/fault"
)

// CheckStatic refuses one of agentbox's programs that needs the host's C
// library, which an image need not have. Go builds those wherever it finds a C compiler.
func CheckStatic(program string) error {
	file, err := elf.Open(program)
	if err != nil {
		return nil // running it will say what is wrong
	}
	defer file.Close()
	if !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil
	}
	return fault.Hint(fmt.Errorf("%s was built with cgo, and cannot start in an image with another C library", program),
		"install it again with `CGO_ENABLED=0 go install ./cmd/...`")
}
