package idle

// olderTimeouts has the calls that newer architectures, such as this, do without.
var olderTimeouts map[uint64]timeout
