package stripesim

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Dispute describes a dispute. Only Charge is required: the rest defaults to a
// chargeback of the whole charge, opened now.
type Dispute struct {
	ID      string
	Created time.Time
	Charge  string
	Amount  int64
	// Status defaults to needs_response. An inquiry (warning_needs_response,
	// warning_under_review, warning_closed) or won leaves the charge refundable.
	Status string
	Reason string // default fraudulent
}

type dispute struct {
	record
	Dispute
	charge *charge
}

// AddDispute adds a dispute and returns its id.
func (s *Sim) AddDispute(spec Dispute) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	c := a.charges.must(spec.Charge)
	spec.Amount = cmp.Or(spec.Amount, c.Amount)
	spec.Status = cmp.Or(spec.Status, "needs_response")
	spec.Reason = cmp.Or(spec.Reason, "fraudulent")
	d := &dispute{record: a.newRecord("du", spec.ID, a.orNow(spec.Created)), Dispute: spec, charge: c}
	a.disputes.insert(d)
	c.disputes.add(d)
	return d.id
}

// SetDisputeStatus moves a dispute to another status.
func (s *Sim) SetDisputeStatus(id, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.disputes.must(id).Status = status
}

func (d *dispute) allowsRefund() bool {
	return d.Status == "won" || strings.HasPrefix(d.Status, "warning_")
}

// disputed stays true once a dispute has closed.
func (c *charge) disputed() bool { return len(c.disputes.items) > 0 }

func (c *charge) chargedBack() bool {
	return slices.ContainsFunc(c.disputes.items, func(d *dispute) bool { return !d.allowsRefund() })
}

func (a *account) listDisputes(c *call) action {
	q, findCharge := c.listQuery(), a.filterCharge(c)
	return func() (object, *Error) {
		parent, err := findCharge()
		if err != nil {
			return nil, err
		}
		if parent != nil {
			return a.disputes.list(q, nil, &parent.disputes)
		}
		return a.disputes.list(q, nil, &a.disputes.timeline)
	}
}

type wireDispute struct {
	wireHeader
	wireMoney
	Charge             expandable `json:"charge"`
	IsChargeRefundable bool       `json:"is_charge_refundable"`
	Livemode           bool       `json:"livemode"`
	Metadata           struct{}   `json:"metadata"`
	PaymentIntent      expandable `json:"payment_intent"`
	Reason             string     `json:"reason"`
	Status             string     `json:"status"`
}

func (d *dispute) wire(e expansion) object {
	return wireDispute{
		wireHeader:         d.header(kindDispute),
		wireMoney:          wireMoney{d.Amount, d.charge.Currency},
		Charge:             link(d.charge, e, "charge"),
		IsChargeRefundable: d.allowsRefund() && !d.charge.fullyRefunded(),
		Livemode:           d.live,
		PaymentIntent:      link(d.charge.intent, e, "payment_intent"),
		Reason:             d.Reason,
		Status:             d.Status,
	}
}
