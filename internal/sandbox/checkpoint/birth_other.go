//go:build !linux

package checkpoint

func birthTime(int, string) int64 { return 0 }
