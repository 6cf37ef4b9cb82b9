package live

import (
	"fmt"
	"slices"
	"testing"
)

func TestOnlyABacklogLosesMovesAndNeverTheLastBeforeAClick(t *testing.T) {
	move := func(x int) request { return request{Input: fmt.Appendf(nil, `{"type":"move","x":%d,"y":0}`, x)} }
	click := request{Input: []byte(`{"type":"button_down","button":"left"}`)}
	same := func(a, b request) bool { return string(a.Input) == string(b.Input) }

	queued := make(chan request, maxBurst)
	queued <- move(1)
	if got := catchUp(move(0), queued); !slices.EqualFunc(got, []request{move(0)}, same) {
		t.Errorf("a short queue gives %d requests", len(got))
	}
	for x := range maxBacklog {
		queued <- move(x)
	}
	queued <- click
	queued <- move(7)
	if got := catchUp(move(0), queued); !slices.EqualFunc(got, []request{move(maxBacklog - 1), click, move(7)}, same) {
		t.Errorf("a backlog gives %d requests", len(got))
	}
}
