package idle

// olderTimeouts is empty, since this architecture lacks the older system calls.
var olderTimeouts map[uint64]timeout
