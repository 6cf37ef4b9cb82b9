package server

import (
	"context"

	"github.com/agentbox/agentbox"
)

// RequestFor returns what the pool would be asked for an order with kits.
func (s *Server) RequestFor(ctx context.Context, token *Token, order Order) (request agentbox.Request, _ error) {
	terms := Terms{Token: token, notes: &notes{}}
	plan, err := s.planKits(ctx, s.pools[""], order, &terms)
	if err != nil {
		return request, err
	}
	defer plan.Close()
	if request, err = plan.Request(); err != nil {
		return request, err
	}
	err = s.applyTerms(&request, terms)
	return request, err
}
