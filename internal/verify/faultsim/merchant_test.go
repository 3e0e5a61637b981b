package faultsim

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
)

var (
	stripeChange = eventGroup("Changes at Stripe")

	held            = stripeChange("customer put on hold for a while")
	disputed        = stripeChange("charge disputed for a while")
	handRefunded    = stripeChange("staff refunded by hand")
	handCanceled    = stripeChange("customer canceled in the portal")
	resumed         = stripeChange("customer resumed a subscription")
	credited        = stripeChange("staff credited an invoice")
	invoicePaid     = stripeChange("customer paid an overdue invoice")
	planChanged     = stripeChange("customer changed plan")
	stampTyped      = stripeChange("customer typed a stamp into a comment")
	stampCopied     = stripeChange("a stamp was copied to a new subscription, which then ended")
	commentReplaced = stripeChange("the merchant's code replaced our comment")
	bankPaid        = stripeChange("pending refund succeeded")
	bankFailed      = stripeChange("pending refund failed")
	bankReturned    = stripeChange("succeeded refund came back")
)

const (
	chargeAmount, creditAmount = 6000, 3000
	// byHand marks the refunds that no key made.
	byHand = "by_hand"
)

// target is a charge or a subscription, and what others than its keys did to it.
type target struct {
	id, customer    string
	invoice         string // that a follow-up is due to, if any
	keys            []*key
	replacesComment bool

	hold, dispute        span
	handRefunds          []handRefund
	credited             time.Time
	resumed, planChanged []time.Time
}

type handRefund struct {
	id string
	at time.Time
}

// span is zero for what never happened.
type span struct{ from, until time.Time }

func (s span) covers(from, until time.Time) bool { return s.from.Before(from) && s.until.After(until) }

// undisturbed reports whether no guard can have applied to a charge.
func (t *target) undisturbed() bool {
	return len(t.keys) == 1 && len(t.handRefunds) == 0 && t.credited.IsZero() && t.hold == span{} && t.dispute == span{}
}

// populate makes charges and subscriptions, the keys that are aimed at them,
// and what other people do to them meanwhile.
func (w *world) populate() {
	d := w.random("merchant")
	for len(w.keys) < keysPerSeed {
		age := faultsBegin + time.Duration(d.Int64N(int64(3*time.Minute)))
		if w.incident.losesWrites() && d.chance(0.2) {
			age = w.incident.justAfter(d)
		}
		customer := w.stripe.AddCustomer(stripesim.Customer{})
		t := &target{customer: customer}
		w.targets = append(w.targets, t)
		t.hold = w.forAWhile(d, 0.3, age, func() (undo func()) {
			w.count(customer, held)
			w.stripe.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
			return func() { w.stripe.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": ""}) }
		})
		add := w.addCharge
		if d.chance(0.3) {
			add = w.addSubscription
		}
		ask := add(d, age, t)
		w.addKey(d, age, t, ask())
		for len(w.keys) < keysPerSeed && d.chance(0.35) {
			act, later := secondKey, age+d.between(time.Millisecond, time.Minute)
			if d.chance(0.2) {
				act, later = lateSecondKey, age+d.between(sendWindow, time.Hour)
			}
			w.at(later, func() { w.count(customer, act) })
			w.addKey(d, later, t, ask())
		}
	}
}

// meanwhile is an age at which the keys that began at age may be at work.
func meanwhile(d random, age time.Duration) time.Duration {
	return age + d.between(50*time.Millisecond, 5*time.Minute)
}

func (w *world) forAWhile(d random, p float64, age time.Duration, do func() (undo func())) span {
	if !d.chance(p) {
		return span{}
	}
	from, lasts := meanwhile(d, age), d.between(time.Second, 20*time.Minute)
	w.at(from, func() {
		defer do()()
		time.Sleep(lasts)
	})
	return span{w.began.Add(from), w.began.Add(from + lasts)}
}

// addCharge makes t a new charge, and returns a source of refunds of it.
func (w *world) addCharge(d random, age time.Duration, t *target) func() contract.Mutation {
	charge := w.stripe.AddCharge(stripesim.Charge{
		Customer: t.customer, Amount: chargeAmount, RefundStatus: oneOf(d, "", "", "pending"),
	})
	t.id = charge
	if d.chance(0.35) {
		t.invoice = w.stripe.AddInvoice(stripesim.Invoice{Charge: charge})
	}
	t.dispute = w.forAWhile(d, 0.2, age, func() (undo func()) {
		w.count(charge, disputed)
		dispute := w.stripe.AddDispute(stripesim.Dispute{Charge: charge})
		return func() { w.stripe.SetDisputeStatus(dispute, "won") }
	})
	if d.chance(0.25) {
		w.at(oneOf(d, meanwhile(d, age), meanwhile(d, age), age+day), func() { w.refundByHand(t) })
	}
	if t.invoice != "" && d.chance(0.25) {
		w.at(meanwhile(d, age), func() { w.creditByHand(t) })
	}
	w.at(meanwhile(d, age), func() { w.settleRefunds(charge) })
	w.at(age+d.between(time.Minute, 2*time.Hour), func() { w.settleRefunds(charge) })
	w.at(lastChange-d.between(time.Second, time.Hour), func() { w.settleRefunds(charge) })

	return func() contract.Mutation {
		amount := contract.Money{AmountMinor: oneOf[int64](d, chargeAmount, 4000, 2000, 1000, 1000), Currency: "USD"}
		if d.chance(0.02) {
			return contract.Mutation{Kind: contract.KindRefund, TargetRef: "ch_missing", Amount: amount}
		}
		return contract.Mutation{Kind: contract.KindRefund, TargetRef: charge, Amount: amount}
	}
}

func (w *world) refundByHand(t *target) {
	if left := chargeAmount - w.stripe.Charge(t.id).AmountRefunded; left > 0 {
		w.count(t.id, handRefunded)
		amount := min(left, oneOf[int64](w.random(t.id, "staff"), 1000, chargeAmount))
		id := w.stripe.AddRefund(stripesim.Refund{Charge: t.id, Amount: amount, Metadata: map[string]string{byHand: "true"}})
		w.locked(func() { t.handRefunds = append(t.handRefunds, handRefund{id, time.Now()}) })
	}
}

func (w *world) creditByHand(t *target) {
	if len(w.stripe.CreditNotes(t.invoice)) == 0 {
		w.count(t.id, credited)
		w.stripe.AddCreditNote(stripesim.CreditNote{Invoice: t.invoice, CreditAmount: creditAmount})
		w.locked(func() { t.credited = time.Now() })
	}
}

// settleRefunds settles the pending refunds of a charge, and returns a few of the others.
func (w *world) settleRefunds(charge string) {
	d := w.random(charge, "settleRefunds")
	for _, r := range w.stripe.Refunds(charge) {
		switch {
		case r.Status == "pending" && d.chance(0.7):
			w.count(r.ID, bankPaid)
			w.locked(func() { w.succeeded[r.ID] = time.Now() })
			w.stripe.SetRefundStatus(r.ID, "succeeded")
		case r.Status == "pending":
			w.count(r.ID, bankFailed)
			w.stripe.SetRefundStatus(r.ID, "failed")
		case r.Status == "succeeded" && d.chance(0.06):
			w.count(r.ID, bankReturned)
			w.stripe.SetRefundStatus(r.ID, "failed")
		default:
			continue
		}
		// The news comes by a webhook or by a read, or is left to the watcher.
		switch age := w.age() + d.between(10*time.Millisecond, time.Minute); d.IntN(3) {
		case 0:
			w.at(age, func() { w.sendWebhook(r.ID) })
		case 1:
			w.at(age, func() { w.readTransaction(charge) })
		}
	}
}

func (w *world) sendWebhook(refund string) {
	c := w.newCall("webhook " + refund)
	delivery := w.stripe.Webhook(stripesim.Webhook{Secret: webhookSecret, Type: "charge.refund.updated", Object: refund})
	r := httptest.NewRequestWithContext(c.context(), http.MethodPost, "/webhooks/stripe", bytes.NewReader(delivery.Body))
	r.Header.Set("Stripe-Signature", delivery.Signature)
	w.serveOther(c, r)
}

func (w *world) readTransaction(charge string) {
	c := w.newCall("read " + charge)
	w.serveOther(c, w.sign(c.context(), caller.Request{Method: http.MethodGet, Path: "/v1/transactions/" + charge}))
}

// serveOther serves a request that matters only for what it writes to the ledger.
func (w *world) serveOther(c *call, r *http.Request) {
	answer := httptest.NewRecorder()
	c.replica.adapter.ServeHTTP(answer, r)
	if code := answer.Code; code != http.StatusOK && code != http.StatusTooManyRequests && code != http.StatusServiceUnavailable {
		w.violate(c.name, badAnswer, "%d %s", code, answer.Body)
	}
}

// addSubscription makes t a new subscription, and returns a source of cancellations of it.
func (w *world) addSubscription(d random, age time.Duration, t *target) func() contract.Mutation {
	id := w.stripe.AddSubscription(stripesim.Subscription{Customer: t.customer, Scheduled: d.chance(0.4)})
	t.id, t.replacesComment = id, d.chance(0.3)
	// whileLive makes a change, with probability p, unless the subscription has ended by then.
	whileLive := func(p float64, after time.Duration, change func(stripesim.Subscription)) {
		if d.chance(p) {
			w.at(meanwhile(d, after), func() {
				if s := w.stripe.Subscription(id); s.EndedAt.IsZero() {
					change(s)
				}
			})
		}
	}
	if d.chance(0.4) {
		t.invoice = w.stripe.AddUnpaidRenewal(id, stripesim.Declined)
		whileLive(0.3, age, func(stripesim.Subscription) {
			if w.stripe.Invoice(t.invoice).Status == "open" {
				w.count(id, invoicePaid)
				w.stripe.PayInvoice(t.invoice)
			}
		})
	}
	atPeriodEnd, typed := d.chance(0.5), oneOf(d, "", "no-such-key", keyName(d.IntN(keysPerSeed)))
	whileLive(0.25, age, func(stripesim.Subscription) { w.cancelInPortal(t, atPeriodEnd, typed) })
	whileLive(0.5, age+time.Second, func(s stripesim.Subscription) {
		if s.CancelAtPeriodEnd {
			w.count(id, resumed)
			w.stripe.ResumeSubscription(id)
			w.locked(func() { t.resumed = append(t.resumed, time.Now()) })
		}
	})
	whileLive(0.05, age, func(stripesim.Subscription) {
		w.count(id, planChanged)
		w.stripe.ChangePlan(id, w.stripe.AddPrice(stripesim.Price{Amount: 2999}))
		w.locked(func() { t.planChanged = append(t.planChanged, time.Now()) })
	})
	whileLive(0.4, age+time.Second, func(s stripesim.Subscription) {
		if s.Metadata["chargeless_key"] != "" {
			w.count(id, stampCopied)
			w.stripe.CancelSubscription(w.stripe.Resubscribe(id), atPeriodEnd)
		}
	})
	return func() contract.Mutation {
		return contract.Mutation{Kind: contract.KindCancel, TargetRef: id, AtPeriodEnd: d.chance(0.6)}
	}
}

// cancelInPortal has the customer cancel, and type the stamp of a key if one is
// given. It is never one of t's own keys, whose stamp is believed on t.
func (w *world) cancelInPortal(t *target, atPeriodEnd bool, typed string) {
	w.count(t.id, handCanceled)
	var comment string
	if typed != "" && !slices.Contains(t.keys, w.byName[typed]) {
		w.count(t.id, stampTyped)
		comment = "chargeless:" + typed + " forgot_to_cancel"
	}
	w.stripe.CancelWithComment(t.id, atPeriodEnd, comment)
}

// afterCancellation is the merchant's own webhook handler.
func (w *world) afterCancellation(t *target) {
	const comment = "Cancelled through support"
	if !t.replacesComment {
		return
	}
	w.at(w.age()+w.random(t.id, "comment").between(10*time.Millisecond, 5*time.Second), func() {
		if old := w.stripe.Subscription(t.id).Comment; old != "" && old != comment {
			w.count(t.id, commentReplaced)
			w.stripe.ReplaceComment(t.id, comment)
		}
	})
}
