//go:build linux

package emulate

import "golang.org/x/sys/unix"

const (
	// rootCapabilities are those that root is told it has: the ones whose use is emulated or needs no privilege here.
	rootCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_KILL |
		1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SYS_CHROOT
	// fileCapabilities come and go with the uid that is used for files.
	fileCapabilities  = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	knownCapabilities = 1<<(unix.CAP_LAST_CAP+1) - 1
)

// The bits of PR_SET_SECUREBITS. Each has a lock, which is the next higher bit.
const (
	noRoot = 1 << (2 * iota)
	noFixup
	keepCapabilities
	noAmbientRaise

	secureBits  = noRoot | noFixup | keepCapabilities | noAmbientRaise
	secureLocks = secureBits << 1
)

// capabilityOptions are the options of prctl that [capabilities.prctl] answers.
var capabilityOptions = []uint32{
	unix.PR_GET_KEEPCAPS, unix.PR_SET_KEEPCAPS, unix.PR_CAPBSET_READ, unix.PR_CAPBSET_DROP,
	unix.PR_GET_SECUREBITS, unix.PR_SET_SECUREBITS, unix.PR_CAP_AMBIENT,
}

// capabilities are those that a process is told it has. The real ones never change.
type capabilities struct {
	effective, permitted, inheritable, ambient, bounding uint64
	secure                                               uint64
}

func (c *capabilities) can(capability int) bool { return c.effective&(1<<capability) != 0 }

// set is capset.
func (c *capabilities) set(effective, permitted, inheritable uint64) error {
	effective, permitted, inheritable = effective&knownCapabilities, permitted&knownCapabilities, inheritable&knownCapabilities
	added := inheritable &^ c.inheritable
	if added&^c.bounding != 0 || added&^c.permitted != 0 && !c.can(unix.CAP_SETPCAP) || permitted&^c.permitted != 0 || effective&^permitted != 0 {
		return unix.EPERM
	}
	c.effective, c.permitted, c.inheritable = effective, permitted, inheritable
	c.ambient &= permitted & inheritable
	return nil
}

func (c *capabilities) followUser(before, after ids) {
	if c.secure&noFixup != 0 {
		return
	}
	if before.has(0) && !after.has(0) {
		if c.ambient = 0; c.secure&keepCapabilities == 0 {
			c.effective, c.permitted = 0, 0
		}
	}
	switch {
	case before.effective == 0 && after.effective != 0:
		c.effective = 0
	case before.effective != 0 && after.effective == 0:
		c.effective = c.permitted
	}
}

func (c *capabilities) followFileUser(before, after uint32) {
	switch {
	case c.secure&noFixup != 0:
	case before == 0 && after != 0:
		c.effective &^= fileCapabilities
	case before != 0 && after == 0:
		c.effective |= c.permitted & fileCapabilities
	}
}

func (c *capabilities) followExec(user ids) {
	c.effective, c.permitted = c.ambient, c.ambient
	if c.secure&noRoot == 0 && (user.real == 0 || user.effective == 0) {
		if c.permitted |= c.bounding | c.inheritable; user.effective == 0 {
			c.effective = c.permitted
		}
	}
	c.secure &^= keepCapabilities
}

func (c *capabilities) prctl(args [6]uint64) (int64, error) {
	switch value := args[1]; uint32(args[0]) {
	case unix.PR_GET_KEEPCAPS:
		return int64(c.secure / keepCapabilities & 1), nil
	case unix.PR_SET_KEEPCAPS:
		if value > 1 {
			return 0, unix.EINVAL
		}
		if c.secure&(keepCapabilities<<1) != 0 {
			return 0, unix.EPERM
		}
		c.secure = c.secure&^keepCapabilities | value*keepCapabilities
	case unix.PR_CAPBSET_READ:
		if value > unix.CAP_LAST_CAP {
			return 0, unix.EINVAL
		}
		return int64(c.bounding >> value & 1), nil
	case unix.PR_CAPBSET_DROP:
		if !c.can(unix.CAP_SETPCAP) {
			return 0, unix.EPERM
		}
		if value > unix.CAP_LAST_CAP {
			return 0, unix.EINVAL
		}
		c.bounding &^= 1 << value
	case unix.PR_GET_SECUREBITS:
		return int64(c.secure), nil
	case unix.PR_SET_SECUREBITS:
		locks := c.secure & secureLocks
		if !c.can(unix.CAP_SETPCAP) || (c.secure^value)&(locks|locks>>1) != 0 || value&^(secureBits|secureLocks) != 0 {
			return 0, unix.EPERM
		}
		c.secure = value
	case unix.PR_CAP_AMBIENT:
		if args[3]|args[4] != 0 || args[2] > unix.CAP_LAST_CAP {
			return 0, unix.EINVAL
		}
		return c.changeAmbient(value, args[2])
	}
	return 0, nil
}

func (c *capabilities) changeAmbient(operation, capability uint64) (int64, error) {
	switch bit := uint64(1) << capability; {
	case operation == unix.PR_CAP_AMBIENT_IS_SET:
		return int64(c.ambient >> capability & 1), nil
	case operation == unix.PR_CAP_AMBIENT_RAISE:
		if c.permitted&c.inheritable&bit == 0 || c.secure&noAmbientRaise != 0 {
			return 0, unix.EPERM
		}
		c.ambient |= bit
	case operation == unix.PR_CAP_AMBIENT_LOWER:
		c.ambient &^= bit
	case operation == unix.PR_CAP_AMBIENT_CLEAR_ALL && capability == 0:
		c.ambient = 0
	default:
		return 0, unix.EINVAL
	}
	return 0, nil
}
