package scheduler

// The calls that only older architectures have.
var (
	oldOpens, oldPolls []uint64
	oldDescriptorCalls []uint32
)

func oldHandlers() map[uint64]func(*thread) { return nil }
