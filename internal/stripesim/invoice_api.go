package stripesim

func (a *account) listInvoices(c *call) action {
	q, customerID, subscriptionID := c.listQuery(), c.text("customer"), c.text("subscription")
	status := c.enum("status", statusDraft, statusOpen, statusPaid, statusUncollectible, statusVoid)
	return func() (object, *Error) {
		owner, err := a.customers.named("customer", customerID)
		if err != nil {
			return nil, err
		}
		sub, err := a.subscriptions.named("subscription", subscriptionID)
		if err != nil {
			return nil, err
		}
		source := &a.invoices.timeline
		if sub != nil {
			source = &sub.invoices
		} else if owner != nil {
			source = &owner.invoices
		}
		return a.invoices.list(q, func(in *invoice) bool {
			return (owner == nil || in.customer == owner) && (status == "" || in.Status == status)
		}, source)
	}
}

func (a *account) voidInvoice(c *call) action { return a.invoices.with(c, a.voidIfAllowed) }

func (a *account) finalizeInvoice(c *call) action {
	return a.invoices.with(c, func(in *invoice) *Error {
		if in.Status != statusDraft {
			return invalid("", "", "This invoice is already finalized.")
		}
		a.finalizeEarly(in)
		return nil
	})
}

// attachPayment is an endpoint of API 2025-05-28 and later.
func (a *account) attachPayment(c *call) action {
	c.require("payment_intent")
	intentID := c.text("payment_intent")
	return a.invoices.with(c, func(in *invoice) *Error {
		payment, err := a.intents.named("payment_intent", intentID)
		if err != nil {
			return err
		}
		return a.applyPart(in, payment.charge)
	})
}

func (a *account) voidIfAllowed(in *invoice) *Error {
	switch {
	case in.Status != statusOpen && in.Status != statusUncollectible:
		return invalid("", "", "An invoice whose status is %s cannot be voided.", in.Status)
	case in.processing():
		return invalid("", "", "An invoice cannot be voided while a payment on it is pending.")
	}
	a.void(in, a.clock())
	return nil
}

type wireInvoice struct {
	wireHeader
	AmountDue                    int64                   `json:"amount_due"`
	AmountPaid                   int64                   `json:"amount_paid"`
	AmountRemaining              int64                   `json:"amount_remaining"`
	AttemptCount                 int64                   `json:"attempt_count"`
	Attempted                    bool                    `json:"attempted"`
	AutoAdvance                  bool                    `json:"auto_advance"`
	AutomaticallyFinalizesAt     *int64                  `json:"automatically_finalizes_at"`
	BillingReason                string                  `json:"billing_reason"`
	Charge                       expandable              `json:"charge"`
	CollectionMethod             string                  `json:"collection_method"`
	Currency                     string                  `json:"currency"`
	Customer                     expandable              `json:"customer"`
	DueDate                      *int64                  `json:"due_date"`
	EndingBalance                *int64                  `json:"ending_balance"`
	Lines                        *wireList               `json:"lines"`
	Livemode                     bool                    `json:"livemode"`
	Metadata                     map[string]string       `json:"metadata"`
	NextPaymentAttempt           *int64                  `json:"next_payment_attempt"`
	Number                       *string                 `json:"number"`
	Paid                         bool                    `json:"paid"`
	PaidOutOfBand                bool                    `json:"paid_out_of_band"`
	PaymentIntent                expandable              `json:"payment_intent"`
	PeriodEnd                    int64                   `json:"period_end"`
	PeriodStart                  int64                   `json:"period_start"`
	PostPaymentCreditNotesAmount int64                   `json:"post_payment_credit_notes_amount"`
	PrePaymentCreditNotesAmount  int64                   `json:"pre_payment_credit_notes_amount"`
	StartingBalance              int64                   `json:"starting_balance"`
	Status                       string                  `json:"status"`
	StatusTransitions            wireTransitions         `json:"status_transitions"`
	Subscription                 expandable              `json:"subscription"`
	SubscriptionDetails          wireSubscriptionDetails `json:"subscription_details"`
	Tax                          *int64                  `json:"tax"`
	Total                        int64                   `json:"total"`
}

type wireSubscriptionDetails struct {
	Metadata map[string]string `json:"metadata"`
}

type wireTransitions struct {
	FinalizedAt *int64 `json:"finalized_at"`
	PaidAt      *int64 `json:"paid_at"`
	VoidedAt    *int64 `json:"voided_at"`
}

func (in *invoice) wire(e expansion) object {
	lines := in.wireLines()
	w := wireInvoice{
		wireHeader:          in.header(kindInvoice),
		AmountDue:           in.amountDue(),
		AmountPaid:          in.paidInPart,
		AmountRemaining:     in.amountRemaining(),
		AttemptCount:        in.AttemptCount,
		Attempted:           in.AttemptCount > 0 || in.Status == statusPaid,
		AutoAdvance:         !in.NoAutoAdvance && (in.Status == statusDraft || in.Status == statusOpen),
		BillingReason:       in.BillingReason,
		Charge:              link(in.charge, e, "charge"),
		CollectionMethod:    collectionMethod(in.sent()),
		Currency:            in.Currency,
		Customer:            link(in.customer, e, "customer"),
		DueDate:             unixOrNull(in.DueDate),
		Lines:               embeddedList("/v1/invoices/"+in.id+"/lines", firstLines(lines, defaultPageSize), len(lines)),
		Livemode:            in.live,
		Metadata:            in.Metadata,
		NextPaymentAttempt:  unixOrNull(in.nextAttempt()),
		Number:              orNull(in.Number),
		PaidOutOfBand:       in.OutOfBand,
		PeriodEnd:           in.created,
		PeriodStart:         in.created,
		StartingBalance:     in.startingBalance,
		Status:              in.Status,
		StatusTransitions:   wireTransitions{unixOrNull(in.finalized), unixOrNull(in.paid), unixOrNull(in.voided)},
		Subscription:        link(in.subscription, e, "subscription"),
		SubscriptionDetails: wireSubscriptionDetails{in.subscriptionMetadata},
		Tax:                 orNull(in.Tax),
		Total:               in.Amount,
	}
	w.PrePaymentCreditNotesAmount, w.PostPaymentCreditNotesAmount = in.credited()
	if in.Status == statusDraft {
		// A draft shows what would be due if it were finalized now.
		w.StartingBalance = in.customer.Balance
		w.AmountDue = max(in.Amount+w.StartingBalance, 0)
		w.AmountRemaining = w.AmountDue
	} else {
		w.EndingBalance = new(in.startingBalance + in.CreditApplied)
	}
	if in.Status == statusDraft && w.AutoAdvance {
		w.AutomaticallyFinalizesAt = new(in.Created.Add(draftLifetime).Unix())
		if !in.sent() {
			w.NextPaymentAttempt = w.AutomaticallyFinalizesAt
		}
	}
	if in.Status == statusPaid {
		w.Paid, w.AmountPaid = true, w.AmountDue
	}
	if in.charge != nil {
		w.PaymentIntent = link(in.charge.intent, e, "payment_intent")
	}
	// A renewal's own period is the one just ended; its line has the one paid for.
	if sub := in.subscription; sub != nil && in.BillingReason == reasonCycle {
		w.PeriodStart = max(sub.created, sub.plan().shift(in.Created, -1).Unix())
		w.PeriodStart = min(w.PeriodStart, in.created)
	}
	return w
}

func collectionMethod(sent bool) string {
	if sent {
		return "send_invoice"
	}
	return "charge_automatically"
}
