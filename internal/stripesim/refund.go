package stripesim

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	statusCanceled       = "canceled"
	statusRequiresAction = "requires_action"
)

// Refund describes a refund. Only Charge is required: the rest defaults to a
// successful refund of the whole remainder, made now.
type Refund struct {
	ID      string
	Created time.Time
	Charge  string
	Amount  int64
	// Status is succeeded, pending, requires_action, failed or canceled.
	Status string
	Reason string
	// FailedAt dates the failure balance transaction of a failed or canceled
	// refund. It defaults to Created.
	FailedAt      time.Time
	FailureReason string
	Metadata      map[string]string

	// These record the call that made the refund, if the API did.
	IdempotencyKey       string
	ReverseTransfer      bool
	RefundApplicationFee bool
}

type refund struct {
	record
	Refund
	charge      *charge
	transaction *transaction
	failure     *transaction
}

// failedOrCanceled reports whether a refund of this status leaves the money with the merchant.
func failedOrCanceled(status string) bool { return status == statusFailed || status == statusCanceled }

// AddRefund adds a refund made outside the API, as by staff in the Dashboard, and
// returns its id. None of the API's checks apply.
func (s *Sim) AddRefund(r Refund) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addRefund(s.main.charges.must(r.Charge), r).id
}

// SetRefundStatus moves a refund to another status, now. Failing or cancelling
// it gives the amount back to the charge's remainder.
func (s *Sim) SetRefundStatus(id, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.moveRefund(s.main.refunds.must(id), status, s.main.clock())
}

// FailRefund fails a refund now with this failure_reason, even one that had succeeded.
func (s *Sim) FailRefund(id, reason string) { s.endRefund(id, statusFailed, reason) }

// CancelRefund cancels a refund now with this failure_reason, by default merchant_request.
func (s *Sim) CancelRefund(id, reason string) { s.endRefund(id, statusCanceled, reason) }

func (s *Sim) endRefund(id, status, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.main.refunds.must(id)
	if failedOrCanceled(r.Status) {
		panic("stripesim: refund " + r.id + " is " + r.Status + ", which is final")
	}
	r.FailureReason = reason
	s.main.moveRefund(r, status, s.main.clock())
}

// SetNextRefundStatus sets the status in which the API's refunds of a charge start
// from now on. An empty status leaves it to the payment method again.
func (s *Sim) SetNextRefundStatus(chargeID, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.charges.must(chargeID).RefundStatus = status
}

// SetRefundMetadata sets the given keys; an empty value removes its key.
func (s *Sim) SetRefundMetadata(id string, changes map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.main.refunds.must(id)
	before := r.wire(nil)
	r.Metadata = merged(r.Metadata, changes)
	s.main.emitRefundChange(r, before, false, s.main.clock())
}

// Refund returns a refund as it is now.
func (s *Sim) Refund(id string) Refund {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.refunds.must(id).describe()
}

// Refunds returns every Refund object of a charge, oldest first, failed ones and
// that of a released hold included.
func (s *Sim) Refunds(chargeID string) []Refund {
	s.mu.Lock()
	defer s.mu.Unlock()
	return describeAll(&s.main.charges.must(chargeID).refunds, (*refund).describe)
}

// AllRefunds is [Sim.Refunds] for the whole account.
func (s *Sim) AllRefunds() []Refund {
	s.mu.Lock()
	defer s.mu.Unlock()
	return describeAll(&s.main.refunds.timeline, (*refund).describe)
}

func (r *refund) describe() Refund {
	described := r.Refund
	described.Metadata = maps.Clone(r.Metadata)
	return described
}

func (a *account) addRefund(c *charge, spec Refund) *refund {
	final := cmp.Or(spec.Status, statusSucceeded)
	spec.Status = final
	if failedOrCanceled(final) {
		spec.Status = statusPending
	}
	spec.Amount = cmp.Or(spec.Amount, c.remainder())
	before := c.wire(nil)
	r := a.insertRefund(c, spec)
	r.transaction = a.book("refund", r.id, c, -r.Amount, r.Created)
	emit(a, "charge.refunded", c, r.Created, before)
	if slices.Contains(a.refundEvents, "refund.created") {
		emit(a, "refund.created", r, r.Created, nil)
	}
	a.moveRefund(r, final, a.orNow(cmp.Or(spec.FailedAt, r.Created)))
	return r
}

func (a *account) insertRefund(c *charge, spec Refund) *refund {
	spec.Charge = c.id
	spec.Created = a.orNow(spec.Created)
	spec.Metadata = merged(nil, spec.Metadata)
	r := &refund{record: a.newRecord(c.method().refundPrefix(), spec.ID, spec.Created), Refund: spec, charge: c}
	r.ID = r.id
	a.refunds.insert(r)
	c.refunds.add(r)
	c.AmountRefunded += r.Amount
	return r
}

func (a *account) moveRefund(r *refund, status string, at time.Time) {
	if status == r.Status {
		return
	}
	before := r.wire(nil)
	switch {
	case failedOrCanceled(status) && !failedOrCanceled(r.Status):
		r.charge.AmountRefunded -= r.Amount
		r.failure = a.book("refund_failure", r.id, r.charge, r.Amount, at)
		r.FailedAt = at
		if status == statusCanceled {
			r.FailureReason = cmp.Or(r.FailureReason, "merchant_request")
		}
		r.FailureReason = cmp.Or(r.FailureReason, "expired_or_canceled_card")
	case !failedOrCanceled(status) && failedOrCanceled(r.Status):
		panic("stripesim: refund " + r.id + " is " + r.Status + ", which is final")
	}
	r.Status = status
	a.emitRefundChange(r, before, status == statusFailed, at)
}

func (a *account) emitRefundChange(r *refund, before object, failed bool, at time.Time) {
	for _, name := range a.refundEvents {
		switch {
		case name == "refund.created":
		case name != "refund.failed":
			emit(a, name, r, at, before)
		case failed:
			emit(a, name, r, at, nil)
		}
	}
}

func (a *account) listRefunds(c *call) action {
	q, findCharge := c.listQuery(), a.filterCharge(c)
	return func() (object, *Error) {
		parent, err := findCharge()
		if err != nil {
			return nil, err
		}
		if parent != nil {
			return a.refunds.list(q, nil, &parent.refunds)
		}
		return a.refunds.list(q, nil, &a.refunds.timeline)
	}
}

type wireRefund struct {
	wireHeader
	wireMoney
	BalanceTransaction        expandable        `json:"balance_transaction"`
	Charge                    expandable        `json:"charge"`
	DestinationDetails        typed             `json:"destination_details"`
	FailureBalanceTransaction expandable        `json:"failure_balance_transaction,omitempty"`
	FailureReason             string            `json:"failure_reason,omitempty"`
	Metadata                  map[string]string `json:"metadata"`
	PaymentIntent             expandable        `json:"payment_intent"`
	Reason                    *string           `json:"reason"`
	Status                    string            `json:"status"`
	TransferReversal          *string           `json:"transfer_reversal"`
}

type wireCardRefund struct {
	Type string `json:"type"`
}

func (r *refund) wire(e expansion) object {
	w := wireRefund{
		wireHeader:                r.header(kindRefund),
		wireMoney:                 wireMoney{r.Amount, r.charge.Currency},
		BalanceTransaction:        link(r.transaction, e, "balance_transaction"),
		Charge:                    link(r.charge, e, "charge"),
		DestinationDetails:        typed{r.charge.Method, struct{}{}},
		FailureBalanceTransaction: link(r.failure, e, "failure_balance_transaction"),
		Metadata:                  r.Metadata,
		PaymentIntent:             link(r.charge.intent, e, "payment_intent"),
		Reason:                    orNull(r.Reason),
		Status:                    r.Status,
	}
	if r.charge.method().card {
		w.DestinationDetails = typed{methodCard, wireCardRefund{Type: "refund"}}
	}
	if failedOrCanceled(r.Status) {
		w.FailureReason = r.FailureReason
	}
	if r.ReverseTransfer {
		w.TransferReversal = new(r.relatedID("trr"))
	}
	return w
}
