package mapping

import (
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// Standing is what a charge has given back, and what it still could. Its amounts
// are in minor units of Currency.
type Standing struct {
	State    contract.State
	Currency string
	// Refunds are newest first, and leave out the release of a hold.
	Refunds []*stripe.Refund
	// Left is what no refund has taken that succeeded or is pending.
	Left int64
	// Lost is what lost disputes gave back, and Credit what credit notes and changes of plan did.
	Lost, Credit int64
	// Refundable means that Stripe would take a refund, once any dispute has ended.
	Refundable bool
}

// Standing counts as the guards do, so that staff are not advised to pay what a guard would refuse.
func (f RefundFacts) Standing() Standing {
	c := f.Charge
	minor := func(amount int64) int64 { return MinorUnits(amount, c.Currency).AmountMinor }
	s := Standing{
		State: state(c), Currency: isoCode(c.Currency), Refunds: f.realRefunds(),
		Left: minor(f.remainder()), Credit: minor(f.noteCredit() + f.prorationCredit()),
	}
	lost := slices.DeleteFunc(slices.Clone(f.Disputes), func(d *stripe.Dispute) bool { return d.Status != stripe.DisputeStatusLost })
	for _, d := range lost {
		s.Lost += minor(d.Amount)
	}
	s.Refundable = methodOf(c).refundable() && !slices.ContainsFunc(lost, func(d *stripe.Dispute) bool { return !d.IsChargeRefundable })
	return s
}

// MinorUnits converts one of Stripe's amounts, rounding down.
func MinorUnits(amount int64, currency stripe.Currency) contract.Money {
	return inMinorUnits(amount, isoCode(currency))
}

// Held reports whether finance has put c on hold, or restricted them.
func Held(c *stripe.Customer) bool {
	var p Precheck
	p.checkCustomer(c)
	return len(p.Refusals) > 0
}
