package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/server"
)

const maxPage = 100

// position sorts sandboxes by age. It works as a page's token even after its sandbox has ended.
func position(r server.Record) string { return fmt.Sprintf("%020d%s", r.Created.UnixNano(), r.ID) }

func (s *service) list(w http.ResponseWriter, r *http.Request, token *server.Token) error {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
	if err != nil || limit < 1 {
		return fault.Inputf("limit: want a number above 0")
	}
	wanted, err := filter(query)
	if err != nil {
		return err
	}
	records, err := s.List(r.Context(), token)
	if err != nil {
		return err
	}
	direction, after := -1, query.Get("nextToken")
	if query.Get("order") == "asc" {
		direction = 1
	}
	records = slices.DeleteFunc(records, func(r server.Record) bool {
		return !wanted(r) || after != "" && strings.Compare(position(r), after) != direction
	})
	slices.SortFunc(records, func(a, b server.Record) int { return direction * strings.Compare(position(a), position(b)) })
	if limit = min(limit, maxPage); len(records) > limit {
		records = records[:limit]
		w.Header().Set("X-Next-Token", position(records[limit-1]))
	}
	page := make([]object, len(records))
	for i, record := range records {
		page[i] = describe(record)
	}
	return answer(w, http.StatusOK, page)
}

func filter(query url.Values) (func(server.Record) bool, error) {
	pairs, err := url.ParseQuery(query.Get("metadata"))
	if err != nil {
		return nil, fault.Inputf("metadata: %w", err)
	}
	metadata := map[string]string{}
	for key := range pairs { // the SDKs escape each side once more
		name, err := url.PathUnescape(key)
		value, err2 := url.PathUnescape(pairs.Get(key))
		if err := cmp.Or(err, err2); err != nil {
			return nil, fault.Inputf("metadata: %w", err)
		}
		metadata[name] = value
	}
	if name := query.Get("template"); name != "" {
		metadata[templateKey] = name
	}
	since, err := time.Parse(time.RFC3339, cmp.Or(query.Get("startedAfter"), "1970-01-01T00:00:00Z"))
	if err != nil {
		return nil, fault.Inputf("startedAfter: %w", err)
	}
	states := strings.Join(query["state"], ",")
	running := states == "" || strings.Contains(states, "running")
	return func(r server.Record) bool {
		for name, want := range metadata {
			if value, ok := r.Metadata[name]; !ok || value != want {
				return false
			}
		}
		return running && r.State == agentbox.Active && r.Metadata[templateKey] != "" && !r.Created.Before(since)
	}, nil
}
