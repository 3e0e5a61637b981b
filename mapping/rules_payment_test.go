package mapping

import (
	"fmt"
	"testing"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

func TestRemainder_LeavesOutOnlyTheReleaseOfAHold(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		refund stripe.Refund
		left   int64
	}{
		"with no reason": {stripe.Refund{}, 4000},
		"that expired":   {stripe.Refund{Reason: "expired_uncaptured_charge"}, 4000},
		"with a reason":  {stripe.Refund{Reason: "duplicate"}, 3000},
		"with our stamp": {stripe.Refund{Metadata: map[string]string{keyField: "K"}}, 3000},
	} {
		tc.refund.Amount, tc.refund.Status = 1000, "succeeded"
		p := paidByCard(&tc.refund)
		p.Charge.AmountCaptured = 4000
		wantEqual(t, "after a refund of the uncaptured part "+name, p.remainder(), tc.left)
	}
	for bookedAt, left := range map[int64]int64{0: 4000, checkedAt - 60: 4000, checkedAt - 61: 3000} { // 0 is not expanded
		p := paidByCard(&stripe.Refund{Amount: 1000, Status: "succeeded", Created: checkedAt})
		p.Charge.AmountCaptured, p.Charge.BalanceTransaction = 4000, &stripe.BalanceTransaction{Created: bookedAt}
		wantEqual(t, fmt.Sprint("after a capture at ", bookedAt), p.remainder(), left)
	}
	wantEqual(t, "not captured", Payment{Charge: &stripe.Charge{Amount: 5000, AmountCaptured: 4000}}.remainder(), 5000)
}

func TestReversal_KeepsTheDateThatTheLedgerGaveIt(t *testing.T) {
	t.Parallel()
	p := paidByCard(&stripe.Refund{ID: "re_1", Amount: 1, Currency: "usd", Status: "failed", Created: checkedAt})
	listed, err := p.effectiveRefunds(0, Witnessed{"re_1": {TookEffect: true, ReversedAt: checkedAt + 60}})
	if err != nil || len(listed) != 1 || listed[0].ReversedAt != contract.Time(checkedAt+60) {
		t.Errorf("it is listed as %+v, %v", listed, err)
	}
}

func TestRefund_WithAnAmountThatCannotBeShownFailsTheRead(t *testing.T) {
	t.Parallel()
	if listed, err := paidByCard(&stripe.Refund{Amount: 1, Status: "succeeded"}).effectiveRefunds(0, nil); err == nil {
		t.Errorf("a refund with no currency is listed as %+v", listed)
	}
}

func TestMethod_ShowsTheDigitsAndFingerprintOfARealCard(t *testing.T) {
	t.Parallel()
	type (
		details = stripe.ChargePaymentMethodDetails
		card    = stripe.ChargePaymentMethodDetailsCard
	)
	link := &stripe.ChargePaymentMethodDetailsCardWallet{Type: "link"}
	for name, tc := range map[string]struct {
		details details
		want    [2]string
	}{
		"Link as the brand":        {details{Card: &card{Brand: "link", Last4: "0000"}}, [2]string{}},
		"a card kept with Link":    {details{Card: &card{Brand: "visa", Last4: "4242", Wallet: link}}, [2]string{"4242", ""}},
		"a card that ends in 0000": {details{Card: &card{Brand: "visa", Last4: "0000"}}, [2]string{"0000", ""}},
		"at a reader":              {details{CardPresent: &stripe.ChargePaymentMethodDetailsCardPresent{Last4: "4242", Fingerprint: "f"}}, [2]string{"4242", "f"}},
		"Interac":                  {details{InteracPresent: &stripe.ChargePaymentMethodDetailsInteracPresent{Last4: "4242", Fingerprint: "f"}}, [2]string{"4242", "f"}},
	} {
		m := methodOf(&stripe.Charge{PaymentMethodDetails: &tc.details})
		wantEqual(t, name, [2]string{m.last4, m.fingerprint}, tc.want)
	}
}
