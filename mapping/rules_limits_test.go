package mapping

import (
	"strings"
	"testing"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

func paidByCard(refunds ...*stripe.Refund) Payment {
	card := &stripe.ChargePaymentMethodDetails{Type: "card", Card: &stripe.ChargePaymentMethodDetailsCard{}}
	return Payment{Charge: &stripe.Charge{Amount: 5000, Currency: "usd", Status: "succeeded", Captured: true, PaymentMethodDetails: card}, Refunds: refunds}
}

func TestRefusal_NeverSaysThatLessThanNothingIsLeft(t *testing.T) {
	t.Parallel()
	f := RefundFacts{Payment: paidByCard(&stripe.Refund{Amount: 5001, Status: "succeeded"})}
	p := Options{}.CheckRefund(f, "K", contract.Mutation{Amount: contract.Money{AmountMinor: 1, Currency: "USD"}})
	wantEqual(t, "refusals", codesOf(p), []contract.Code{"already_refunded", "amount_exceeds_refundable"})
	if message := p.Refusals[1].Message; !strings.Contains(message, " 0.00 USD") {
		t.Error(message)
	}
}

func TestReversal_WithNoDateIsDatedWithItsRefund(t *testing.T) {
	t.Parallel()
	for _, status := range []stripe.RefundStatus{"failed", "canceled"} {
		listed, err := paidByCard(&stripe.Refund{Amount: 1, Currency: "usd", Status: status, Created: checkedAt}).effectiveRefunds(0, nil)
		if err != nil || len(listed) != 1 || listed[0].ReversedAt != checkedAt {
			t.Errorf("a %s refund is listed as %+v, %v", status, listed, err)
		}
	}
}

func TestCancellationAtOnce_TakesEffectAtTheLaterOfItsDates(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]*stripe.Subscription{
		"it was already ending": {CanceledAt: checkedAt - 3600, EndedAt: checkedAt},
		"it shows no end":       {CanceledAt: checkedAt},
	} {
		wantEqual(t, name, CancelEffect(s, "K", contract.Mutation{}).EffectiveAt, checkedAt)
	}
}
