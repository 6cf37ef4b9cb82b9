package wire

// OpCover mounts a stand-in over a path of the running sandbox. It takes a Cover, and has an
// empty reply. Only a guest that built its own sandbox has it, and a lent lease does not pass it on.
const OpCover Op = "cover"

// StandIns is where folders of stand-ins are mounted, read-only. The workload cannot change what is there.
const StandIns = "/dev/agentbox/stand-ins"

// A Cover names the stand-in StandIns/Folder/Name and its place. A Target that is
// missing or behind a link is left as it is. One on a read-only mount stays read-only.
type Cover struct {
	Folder   string `json:"folder"`
	Name     string `json:"name"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
}
