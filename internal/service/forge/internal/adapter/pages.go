package adapter

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/service/forge"
)

const maxPages = 200

// A page is a bare array, or Bitbucket's object around one.
type page[T any] struct {
	Values        []T
	Next          string // Cloud
	IsLastPage    bool   // Data Center
	NextPageStart *int
}

func (p *page[T]) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return json.Unmarshal(text, &p.Values)
	}
	return json.Unmarshal(text, &struct {
		Values, Next, IsLastPage, NextPageStart any
	}{&p.Values, &p.Next, &p.IsLastPage, &p.NextPageStart})
}

// List returns every page of the list at path, however the forge announces the next. It uses
// only the query of a link, so that the credential cannot be sent elsewhere.
func List[T any](ctx context.Context, c *Client, path string) (all []T, err error) {
	path, query, _ := strings.Cut(path, "?")
	for number := 1; number <= maxPages; number++ {
		var p page[T]
		header, err := c.Do(ctx, http.MethodGet, path+"?"+query, nil, &p)
		if err != nil {
			return nil, err
		}
		all = append(all, p.Values...)
		total, _ := strconv.Atoi(header.Get("X-Total-Count"))
		switch link := nextLink(header); {
		case link != "":
			query = queryOf(link)
		case p.Next != "":
			query = queryOf(p.Next)
		case p.NextPageStart != nil && !p.IsLastPage:
			query = with(query, "start", *p.NextPageStart)
		case len(all) < total && len(p.Values) > 0:
			query = with(query, "page", number+1)
		default:
			return all, nil
		}
	}
	return nil, fmt.Errorf("%w: %s has over %d pages", forge.ErrRefused, path, maxPages)
}

func nextLink(header http.Header) string {
	for link := range strings.SplitSeq(strings.Join(header.Values("Link"), ","), "<") {
		if target, parameters, _ := strings.Cut(link, ">"); strings.Contains(parameters, `rel="next"`) {
			return target
		}
	}
	return ""
}

func queryOf(link string) string {
	_, query, _ := strings.Cut(link, "?")
	values, _ := url.ParseQuery(query)
	return values.Encode()
}

func with(query, name string, value int) string {
	values, _ := url.ParseQuery(query)
	values.Set(name, strconv.Itoa(value))
	return values.Encode()
}
