package vercel

import (
	"testing"

	"github.com/agentbox/agentbox/internal/backend/hosted"
)

func TestSizeIsTheSmallestOnOfferThatFits(t *testing.T) {
	for rental, want := range map[hosted.Rental]int{
		{}: 1, {CPUs: 0.5, Memory: 2 << 30}: 1, {Memory: 2<<30 + 1}: 2, {CPUs: 1.1}: 2, {CPUs: 3}: 4, {CPUs: 1, Memory: 9 << 30}: 6,
	} {
		if got := vCPUs(rental); got != want {
			t.Errorf("%+v: %d vCPUs, want %d", rental, got, want)
		}
	}
}
