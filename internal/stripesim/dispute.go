package stripesim

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const inquiryPrefix = "warning_"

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

// AddDispute adds a dispute, even of a refunded charge, and returns its id. One with
// a later status emits the events of its opening too.
func (s *Sim) AddDispute(spec Dispute) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	c := a.charges.must(spec.Charge)
	spec.Amount = cmp.Or(spec.Amount, c.Amount)
	spec.Reason = cmp.Or(spec.Reason, "fraudulent")
	spec.Created = a.orNow(spec.Created)
	d := &dispute{record: a.newRecord("du", spec.ID, spec.Created), Dispute: spec, charge: c}
	d.Status = "needs_response"
	if strings.HasPrefix(spec.Status, inquiryPrefix) {
		d.Status = inquiryPrefix + d.Status
	}
	a.disputes.insert(d)
	c.disputes.add(d)
	emit(a, "charge.dispute.created", d, d.Created, nil)
	if !d.allowsRefund() {
		emit(a, "charge.dispute.funds_withdrawn", d, d.Created, nil)
	}
	a.moveDispute(d, cmp.Or(spec.Status, d.Status), d.Created)
	return d.id
}

// SetDisputeStatus moves a dispute to another status, now. It is closed by won, lost
// or warning_closed, and an inquiry becomes a chargeback by needs_response.
func (s *Sim) SetDisputeStatus(id, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.moveDispute(s.main.disputes.must(id), status, s.main.clock())
}

func (a *account) moveDispute(d *dispute, status string, at time.Time) {
	if status == d.Status {
		return
	}
	before, wasWithdrawn := d.wire(nil), !d.allowsRefund()
	d.Status = status
	if status == "won" || status == "lost" || status == "warning_closed" {
		emit(a, "charge.dispute.closed", d, at, nil)
	} else {
		emit(a, "charge.dispute.updated", d, at, before)
	}
	switch withdrawn := !d.allowsRefund(); {
	case withdrawn && !wasWithdrawn:
		emit(a, "charge.dispute.funds_withdrawn", d, at, nil)
	case wasWithdrawn && !withdrawn:
		emit(a, "charge.dispute.funds_reinstated", d, at, nil)
	}
}

func (d *dispute) allowsRefund() bool {
	return d.Status == "won" || strings.HasPrefix(d.Status, inquiryPrefix)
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
