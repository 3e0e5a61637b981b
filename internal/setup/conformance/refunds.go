package conformance

import (
	"context"
	"fmt"

	"stripe-provider/contract"
)

// smallAmount is the size of a partial refund, in minor units: small, yet a whole
// amount even where a processor drops a currency's minor unit.
const smallAmount = 100

// planRefund reads the fixture afresh, and returns it with the smallest refund
// that Chargeless might ask of this server.
func (r *run) planRefund(ctx context.Context) (transaction, contract.Mutation, error) {
	t, err := r.readTransaction(ctx)
	if err != nil {
		return t, contract.Mutation{}, err
	}
	left := t.remainder()
	if t.State != contract.StateSucceeded || t.Disputed || t.RefundRoute != contract.RouteProvider || left < 1 {
		return t, contract.Mutation{}, skipf("give a --transaction that can be refunded: this has state %s, disputed %t, refund_route %s and %d left",
			t.State, t.Disputed, t.RefundRoute, left)
	}
	if r.description.Capabilities.PartialRefunds {
		left = min(left, smallAmount)
	}
	return t, refundOf(r.Transaction, contract.Money{AmountMinor: left, Currency: t.Amount.Currency}), nil
}

func (r *run) checkRefund(ctx context.Context) error {
	before, m, err := r.planRefund(ctx)
	if err != nil {
		return err
	}
	r.transaction, r.refunded = before, sent{Mutation: m, key: newKey(m.Kind)}
	return r.submit(ctx, &r.refunded)
}

func (r *run) checkRefundReplay(ctx context.Context) error    { return r.submit(ctx, &r.refunded) }
func (r *run) checkRefundOperation(ctx context.Context) error { return r.confirm(ctx, &r.refunded) }

func (r *run) checkRefundConflict(ctx context.Context) error {
	amount, charge := r.refunded.Mutation, r.refunded.Mutation
	amount.Amount.AmountMinor += smallAmount
	charge.TargetRef = absent(r.Transaction)
	return first(
		during("another amount", r.expectConflict(ctx, r.refunded.key, amount)),
		during("another charge", r.expectConflict(ctx, r.refunded.key, charge)),
	)
}

// checkRefundListed follows the replay and the conflicts, so it also catches a
// server that answered them well and refunded again all the same.
func (r *run) checkRefundListed(ctx context.Context) error {
	t, err := r.readTransaction(ctx)
	if err != nil {
		return err
	}
	if r.refunded.pending() {
		return r.checkPendingHidden(ctx, t)
	}
	if err := first(
		r.refunded.listedOnce("refunds", t.Refunds),
		same("the remainder", t.remainder(), r.transaction.remainder()-r.refunded.Amount.AmountMinor),
	); err != nil {
		return err
	}
	c, err := fetch[customer](ctx, r, getCustomer(t.CustomerRef))
	if err != nil {
		return err
	}
	return r.refunded.listedOnce("prior_refunds", c.PriorRefunds)
}

func (r *run) checkPendingHidden(ctx context.Context, t transaction) error {
	// Asked after t was read: a key that is pending now was pending then.
	if err := r.refresh(ctx, &r.refunded); err != nil {
		return err
	}
	switch {
	case !r.refunded.pending():
		return r.checkRefundListed(ctx)
	case len(r.refunded.among(t.Refunds)) > 0:
		return fmt.Errorf("refunds holds the key while %s says pending, expected it only once it takes effect", opGetOperation)
	}
	return skipf("the refund is still pending, and rightly not listed")
}

func (s sent) among(refunds []listedRefund) []listedRefund {
	var ours []listedRefund
	for _, refund := range refunds {
		if refund.IdempotencyKey == s.key {
			ours = append(ours, refund)
		}
	}
	return ours
}

func (s sent) listedOnce(field string, refunds []listedRefund) error {
	ours := s.among(refunds)
	if len(ours) != 1 {
		return fmt.Errorf("%s holds the refund's idempotency_key %d times, expected once", field, len(ours))
	}
	return same("its amount in "+field, ours[0].Amount, s.Amount)
}

// checkOverRefund asks for what was left before the refund. That is too much
// only for a server that counts the refund, even while it is pending.
func (r *run) checkOverRefund(ctx context.Context) error {
	m := r.refunded.Mutation
	m.Amount.AmountMinor = r.transaction.remainder()
	r.overRefund = sent{Mutation: m, key: newKey(m.Kind)}
	a, err := r.call(ctx, execute(m, r.overRefund.key))
	if err != nil {
		return err
	}
	r.overRefund.refusal = a.code()
	if r.refunded.pending() && isGuard(a.code()) {
		return a.is(a.code()) // a server may hold a charge while its refund is pending
	}
	if m.Amount == r.refunded.Amount { // nothing is left
		return a.is(contract.AlreadyRefunded, contract.AmountExceedsRefundable)
	}
	return a.is(contract.AmountExceedsRefundable)
}

func (r *run) checkRefusalReplay(ctx context.Context) error {
	s := r.overRefund
	if err := r.expectError(ctx, execute(s.Mutation, s.key), s.refusal); err != nil {
		return err
	}
	o, err := r.lookUp(ctx, s)
	if err != nil {
		return err
	}
	if o.Refusal == nil {
		return fmt.Errorf("%s: status is %s with no refusal, expected failed with %s", opGetOperation, o.Status, s.refusal)
	}
	return during(string(opGetOperation), same("refusal.code", o.Refusal.Code, s.refusal))
}
