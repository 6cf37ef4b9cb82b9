package checkpoint

import "golang.org/x/sys/unix"

// birthTime returns when a file was made, or 0 if its file system does not say.
func birthTime(dir int, name string) int64 {
	var stat unix.Statx_t
	if unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)
}
