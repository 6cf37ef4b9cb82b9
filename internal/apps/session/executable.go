package session

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

// checkProgram returns the interpreter that a file asks for. Its error says why a
// sandbox could not run the file, and is to be printed after the file's name.
func checkProgram(name string) (loader string, err error) {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return "", errors.New("is not a regular file")
	}
	f, err := os.Open(name)
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 256))
	starts := func(magics ...string) bool {
		return slices.ContainsFunc(magics, func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) })
	}
	rebuild := "build it for linux/" + runtime.GOARCH
	switch {
	case starts(elf.ELFMAG):
		loader, err = checkELF(f)
		err = fault.Hint(err, rebuild)
	case starts("#!"):
		loader, err = checkScript(string(head))
	case starts("\uFEFF#!"):
		err = fault.Hint(errors.New("has a byte order mark before its #! line"), "save it as UTF-8 without one")
	case starts("MZ"):
		err = fault.Hint(errors.New("is a Windows program"), rebuild)
	case starts("\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"):
		err = fault.Hint(errors.New("is a macOS program"), rebuild)
	default:
		err = fault.Hint(errors.New("is neither a Linux executable nor a script with a #! line"),
			`for a file that another program opens, write an `+ManifestFile+` with that program as "command" and the file in "args"`)
	}
	if err == nil && info.Mode()&0o111 == 0 {
		err = fault.Hint(errors.New("is not executable"), "run chmod +x on it")
	}
	return loader, err
}

func checkScript(head string) (loader string, err error) {
	line, _, _ := strings.Cut(head[len("#!"):], "\n")
	words := strings.Fields(line)
	switch {
	case strings.HasSuffix(line, "\r"):
		return "", fault.Hint(errors.New("has Windows line ends, which Linux cannot run"), "save it with LF line ends")
	case len(words) == 0:
		return "", errors.New("names no interpreter on its #! line")
	case len(words) == 2 && strings.HasSuffix(words[0], "/env"):
		return words[1], nil
	}
	return words[0], nil
}

func checkELF(r io.ReaderAt) (loader string, err error) {
	var ident [20]byte
	_, _ = r.ReadAt(ident[:], 0) // a file that is too short is reported as damaged below
	machine := elf.Machine(ident[18]) | elf.Machine(ident[19])<<8
	if elf.Data(ident[elf.EI_DATA]) == elf.ELFDATA2MSB {
		machine = machine>>8 | machine<<8
	}
	if built := architecture(machine); built != runtime.GOARCH && machine != elf.EM_NONE {
		return "", fmt.Errorf("is built for the wrong architecture: it is %s, and the sandbox is %s", built, runtime.GOARCH)
	}
	f, err := elf.NewFile(r)
	if err != nil {
		return "", fmt.Errorf("is a damaged or incomplete executable: %w", err)
	}
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(io.LimitReader(segment.Open(), 256))
			loader = strings.TrimRight(string(name), "\x00")
		}
	}
	return loader, nil
}

func architecture(machine elf.Machine) string {
	switch machine {
	case elf.EM_X86_64:
		return "amd64"
	case elf.EM_AARCH64:
		return "arm64"
	case elf.EM_386:
		return "32-bit x86"
	case elf.EM_RISCV:
		return "riscv64"
	}
	return strings.ToLower(strings.TrimPrefix(machine.String(), "EM_"))
}
