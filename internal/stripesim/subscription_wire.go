package stripesim

import "cmp"

type wireSubscription struct {
	wireHeader
	BillingCycleAnchor  int64                   `json:"billing_cycle_anchor"`
	BillingSchedules    []wireBillingSchedule   `json:"billing_schedules,omitempty"`
	CancelAt            *int64                  `json:"cancel_at"`
	CancelAtPeriodEnd   bool                    `json:"cancel_at_period_end"`
	CanceledAt          *int64                  `json:"canceled_at"`
	CancellationDetails wireCancellationDetails `json:"cancellation_details"`
	CollectionMethod    string                  `json:"collection_method"`
	Currency            string                  `json:"currency"`
	CurrentPeriodEnd    int64                   `json:"current_period_end"`
	CurrentPeriodStart  int64                   `json:"current_period_start"`
	Customer            expandable              `json:"customer"`
	EndedAt             *int64                  `json:"ended_at"`
	Items               *wireList               `json:"items"`
	LatestInvoice       expandable              `json:"latest_invoice"`
	Livemode            bool                    `json:"livemode"`
	Metadata            map[string]string       `json:"metadata"`
	PauseCollection     *wirePause              `json:"pause_collection"`
	Schedule            expandable              `json:"schedule"`
	StartDate           int64                   `json:"start_date"`
	Status              string                  `json:"status"`
	TrialEnd            *int64                  `json:"trial_end"`
	TrialStart          *int64                  `json:"trial_start"`
}

type wireCancellationDetails struct {
	Comment  *string `json:"comment"`
	Feedback *string `json:"feedback"`
	Reason   *string `json:"reason"`
}

type wireBillingSchedule struct {
	AppliesTo []object      `json:"applies_to"` // null: every item
	BillUntil wireBillUntil `json:"bill_until"`
	Key       string        `json:"key"`
}

type wireBillUntil struct {
	ComputedTimestamp int64  `json:"computed_timestamp"`
	Timestamp         int64  `json:"timestamp"`
	Type              string `json:"type"`
}

type wirePause struct {
	Behavior  string `json:"behavior"`
	ResumesAt *int64 `json:"resumes_at"`
}

func (s *subscription) wire(e expansion) object {
	w := wireSubscription{
		wireHeader:          s.header(kindSubscription),
		BillingCycleAnchor:  s.anchor().Unix(),
		CancelAt:            unixOrNull(s.CancelAt),
		CancelAtPeriodEnd:   s.CancelAtPeriodEnd,
		CanceledAt:          unixOrNull(s.CanceledAt),
		CancellationDetails: wireCancellationDetails{orNull(s.Comment), orNull(s.Feedback), orNull(s.CancelReason)},
		CollectionMethod:    collectionMethod(s.SendInvoice),
		Currency:            s.Currency,
		CurrentPeriodEnd:    s.PeriodEnd.Unix(),
		CurrentPeriodStart:  s.PeriodStart.Unix(),
		Customer:            link(s.customer, e, "customer"),
		EndedAt:             unixOrNull(s.EndedAt),
		Items:               embeddedList("/v1/subscription_items?subscription="+s.id, s.wireItems(e["items"]["data"]), len(s.items)),
		LatestInvoice:       link(s.invoices.newest(), e, "latest_invoice"),
		Livemode:            s.live,
		Metadata:            s.Metadata,
		Schedule:            link(s.schedule, e, "schedule"),
		StartDate:           s.created,
		Status:              s.Status,
		TrialEnd:            unixOrNull(s.TrialEnd),
	}
	if !s.TrialEnd.IsZero() {
		w.TrialStart = new(cmp.Or(s.TrialStart, s.Created).Unix())
	}
	if until := s.BilledUntil; !until.IsZero() {
		w.BillingSchedules = []wireBillingSchedule{{BillUntil: wireBillUntil{until.Unix(), until.Unix(), "timestamp"}, Key: "prebill"}}
	}
	if s.PauseCollection != "" {
		w.PauseCollection = &wirePause{Behavior: s.PauseCollection}
	}
	return w
}

type wireItem struct {
	wireHeader
	BilledUntil  *int64   `json:"billed_until,omitempty"`
	Metadata     struct{} `json:"metadata"`
	Price        object   `json:"price"`
	Quantity     int64    `json:"quantity,omitempty"`
	Subscription string   `json:"subscription"`
}

func (s *subscription) wireItems(e expansion) []object {
	data := make([]object, len(s.items))
	for n, i := range s.items {
		w := wireItem{wireHeader: i.header(kindItem), Price: i.price.wire(e["price"]), Subscription: s.id}
		if !i.price.Metered {
			w.Quantity = i.quantity
		}
		if !i.price.Metered && !s.HideBilledUntil {
			w.BilledUntil = unixOrNull(s.BilledUntil)
		}
		data[n] = w
	}
	return data
}
