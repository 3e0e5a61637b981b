package stripesim

import "net/http"

// AddUsage adds an amount of metered usage for a subscription's next invoice.
func (s *Sim) AddUsage(subscriptionID string, amount int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.mustBeLive(subscriptionID).usage += amount
}

type wireUsageRecord struct {
	ID               string `json:"id"`
	Object           string `json:"object"`
	Quantity         int64  `json:"quantity"`
	SubscriptionItem string `json:"subscription_item"`
}

func (a *account) recordUsage(c *call) action {
	c.require("quantity")
	quantity, _ := c.integer("quantity", 0)
	return func() (object, *Error) {
		for _, sub := range a.subscriptions.items {
			for _, i := range sub.items {
				if i.id == c.id && i.price.Metered {
					sub.usage += quantity * i.price.Amount
					return wireUsageRecord{a.ids.next("mbur"), "usage_record", quantity, i.id}, nil
				}
			}
		}
		return nil, missing(http.StatusNotFound, kindItem, c.id, "id")
	}
}
