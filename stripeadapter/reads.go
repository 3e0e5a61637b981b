package stripeadapter

import (
	"context"
	"time"

	"stripe-provider/internal/stripeapi/ratelimit"
)

// readBudget leaves time to ask the ledger and to answer within 4.5 s.
// Chargeless gives up at 5.
const readBudget = 4100 * time.Millisecond

// beginRead starts a read's clock, or refuses it if its first round of calls
// cannot be made in time.
func (a *Adapter) beginRead(ctx context.Context, work ratelimit.Work) (_ context.Context, end func(), _ error) {
	release, err := a.account.api.Admit(ctx, work)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readBudget)
	return ctx, func() { cancel(); release() }, nil
}
