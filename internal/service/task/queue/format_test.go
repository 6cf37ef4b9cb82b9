package queue

import (
	"os"
	"testing"
)

func TestStoreRowsOfVersion1AreRead(t *testing.T) {
	s := newSite(t, "", Section{})
	rows, err := os.ReadFile("testdata/v1.sql")
	check(t, err)
	_, err = s.server.DB.ExecContext(t.Context(), string(rows))
	check(t, err)
	var deliveries []Delivery
	check(t, s.client.Do(t.Context(), "GET", "/v1/deliveries", nil, &deliveries))
	if len(deliveries) != 1 {
		t.Fatalf("got %+v", deliveries)
	}
	if got := s.end(deliveries[0].Task); !got.Fix || got.PullRequest.Number != 1 || !got.Result.Pushed || got.Result.ChangedFiles[0] != "add.go" {
		t.Errorf("got %+v", got)
	}
}
