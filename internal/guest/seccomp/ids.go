//go:build linux

package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"
)

// idArguments has the calls that give a process or a file an id, with the arguments that are ids.
func idArguments() map[uint32][]int {
	one, two, three := []int{0}, []int{0, 1}, []int{0, 1, 2}
	calls := map[uint32][]int{
		unix.SYS_SETUID: one, unix.SYS_SETFSUID: one, unix.SYS_SETREUID: two, unix.SYS_SETRESUID: three,
		unix.SYS_SETGID: one, unix.SYS_SETFSGID: one, unix.SYS_SETREGID: two, unix.SYS_SETRESGID: three,
		unix.SYS_FCHOWNAT: {2, 3}, unix.SYS_FCHOWN: {1, 2},
	}
	for _, number := range oldChown {
		calls[number] = []int{1, 2}
	}
	return calls
}

// Announcing returns the profile with one more duty: before a call gives a process or a file any
// uid or gid but 0, announce is told it. If that fails, so does the call.
func (p Profile) Announcing(announce func(id int) error) Profile {
	calls, own, handle := idArguments(), p.Intercept, p.Handle
	p.Intercept = slices.Clone(p.Intercept)
	for number, arguments := range calls {
		for _, n := range arguments {
			p.Intercept = append(p.Intercept, Match{Numbers: list(number), AnyBits: map[int]uint32{n: ^uint32(0)}})
		}
	}
	p.Handle = func(c *Call) Reply {
		arguments, givesID := calls[uint32(c.Number)]
		for _, n := range arguments {
			if id := int32(c.Args[n]); id > 0 {
				if err := announce(int(id)); err != nil {
					return Reply{Err: err}
				}
			}
		}
		if givesID && !slices.ContainsFunc(own, c.matches) {
			return Reply{Continue: true}
		}
		return handle(c)
	}
	return p
}

func (c *Call) matches(m Match) bool {
	for n, value := range m.Args {
		if uint32(c.Args[n]) != value {
			return false
		}
	}
	for n, bits := range m.AnyBits {
		if uint32(c.Args[n])&bits == 0 {
			return false
		}
	}
	return slices.Contains(m.Numbers, uint32(c.Number))
}
