//go:build !linux

package owners

import (
	"context"
	"errors"
)

func (Loan) giveBack(context.Context, bool) error { return errors.ErrUnsupported }
