package survey

import (
	"context"
	"fmt"
	"math"
	"time"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// Voids is the unpaid time that customers of the sample would keep, if each
// cancelled now and their overdue invoices were voided.
type Voids struct {
	Subscriptions int `json:"subscriptions"`
	Days          int `json:"unpaid_days"`
	MostDays      int `json:"most_unpaid_days"` // of one subscription
}

func voids(ctx context.Context, api *stripeapi.Client, trials []*trial, now time.Time) (v Voids, _ error) {
	for _, t := range trials {
		var unpaid time.Duration
		for _, id := range t.latest().voids {
			invoice, err := stripeapi.Retrieve(ctx, api, stripeapi.Invoice, id)
			if err != nil {
				return v, fmt.Errorf("read the invoice %s: %w", id, err)
			}
			unpaid = max(unpaid, mapping.UnpaidTime(invoice, t.subscription, now))
		}
		if days := int(math.Round(unpaid.Hours() / 24)); len(t.latest().voids) > 0 {
			v = Voids{v.Subscriptions + 1, v.Days + days, max(v.MostDays, days)}
		}
	}
	return v, nil
}
