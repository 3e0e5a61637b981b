package survey

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// checkoutShop has 16 payers, half of whom typed capitals.
func checkoutShop() *stripesim.Sim {
	sim := stripesim.New(stripesim.Options{})
	for i := range 16 {
		at, email, order := time.Now().Add(-time.Duration(i+1)*day), fmt.Sprint("secret", i, "@example.com"), map[string]string{"order_id": fmt.Sprint("secret-", i)}
		if i%2 == 0 {
			email = strings.ToUpper(email)
		}
		session := stripesim.CheckoutSession{Email: email, ClientReferenceID: fmt.Sprint("user_", i)}
		if kind := i / 4; kind < 2 { // a guest in the shop, or on a Payment Link
			session.Charge = sim.AddCharge(stripesim.Charge{Created: at, BillingEmail: email, ReceiptNumber: fmt.Sprint("1000-", 1000+i)})
			if kind == 0 {
				session.Metadata = order
			}
		} else {
			subscription := stripesim.Subscription{Created: at, Customer: sim.AddCustomer(stripesim.Customer{Created: at, Email: "Secret <" + email + ">"})}
			if kind == 2 {
				subscription.Metadata = order
			} else {
				session.Metadata = order
			}
			invoice := stripesim.Invoice{Subscription: sim.AddSubscription(subscription), BillingReason: "subscription_create", Created: at, Tax: 300}
			session.Charge = sim.Invoice(sim.AddInvoice(invoice)).Charge
		}
		sim.AddCheckoutSession(session)
	}
	return sim
}

func missesOf(r Report) (lines []string) {
	for _, f := range r.Findings {
		lines = append(lines, fmt.Sprintf("%s: %d then %d of %d, %d unchecked", f.By, f.Missed.Count, f.MissedWithLines.Count, f.Payers, f.Unchecked))
	}
	return lines
}

func TestRun_LooksForThePayersOfACheckoutShop(t *testing.T) {
	t.Parallel()
	sim := checkoutShop()
	report := run(t, sim, Settings{})
	want(t, report.Lines, []string{"GUEST_CHARGES=by_email", "ORDER_REF_SOURCES=checkout,receipt_number", "CREDIT_NOTES=true", "REFUND_DAILY_LIMIT=USD:30000"})
	want(t, missesOf(report), []string{
		"email: 8 then 0 of 16, 0 unchecked", "order_number: 8 then 0 of 12, 0 unchecked",
		"invoice_number: 8 then 8 of 8, 0 unchecked", "receipt_number: 8 then 4 of 8, 0 unchecked",
	})
	var text strings.Builder
	if err := report.WriteText(&text); err != nil || strings.Contains(strings.ToLower(text.String()), "secret") || !strings.Contains(text.String(), "only one of its numbers") {
		t.Errorf("%v:\n%s", err, text.String())
	}

	pasted := run(t, sim, Settings{DailyLimits: map[string]int64{"USD": 30000}, Mapping: mapping.Options{
		GuestCharges: true, GuestsByEmail: true, CreditNotes: true, OrderRefSources: []mapping.OrderSource{mapping.FromCheckout, mapping.FromReceiptNumber},
	}})
	want(t, pasted.Lines, []string{})
	want(t, missesOf(pasted)[:2], []string{"email: 0 then 0 of 16, 0 unchecked", "order_number: 0 then 0 of 12, 0 unchecked"})
}

func TestRun_PromisesNobodyWhomItCouldNotLookFor(t *testing.T) {
	t.Parallel()
	sim := checkoutShop()
	sim.Deny("checkout_session_read")
	report := run(t, sim, Settings{})
	want(t, report.OrderRefs.SessionsDenied, true)
	want(t, missesOf(report)[0], "email: 8 then 8 of 16, 8 unchecked")
}

func TestRun_CountsAPayerWhoseEmailCannotBeFound(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	sim.AddCharge(stripesim.Charge{Customer: sim.AddCustomer(stripesim.Customer{Email: "ann@example.com"})})
	unsaved := sim.AddCharge(stripesim.Charge{Customer: sim.AddCustomer(stripesim.Customer{}), BillingEmail: "typed@example.com"})
	want(t, run(t, sim, Settings{}).Findings, []Finding{{By: ByEmail, Payers: 2, Missed: Share{1, 50}, MissedWithLines: Share{1, 50}, Example: unsaved}})
}
