package x11

import "context"

// ClientProcesses returns the ids of the processes that are connected, as the
// server knows them. It returns none if the server cannot tell.
func (c *Conn) ClientProcesses(ctx context.Context) ([]int, error) {
	const name, queryExtension, queryClientIDs, everyClient, processID = "X-Resource", 98, 4, 0, 2
	p, err := c.roundTrip(ctx, c.Batch().add(queryExtension, 0, uint32(len(name)), []byte(name)))
	if err != nil || p.u8(8) == 0 {
		return nil, err
	}
	p, err = c.roundTrip(ctx, c.Batch().add(p.u8(9), queryClientIDs, []uint32{1, everyClient, processID}))
	var ids []int
	for item := p.from(32); len(item) > 0; item = item.from(16) {
		ids = append(ids, int(item.u32(12)))
	}
	return ids, err
}
