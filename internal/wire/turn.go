package wire

// OpTurns has the guest accept the workload's requests for a checkpoint, until the call is
// closed. Its first empty message says that it does. Each later one is a request, which the
// host answers with an empty message when the asker may go on.
const OpTurns Op = "turns"
