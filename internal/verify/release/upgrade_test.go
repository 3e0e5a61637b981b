package release_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"

	"stripe-provider/internal/stripesim"
)

// scenario is what Stripe does to one refund, and to its credit note.
type scenario struct {
	refund, creditNote stripesim.Fault
	pending            bool
}

var scenarios = map[string]scenario{
	"plain":             {},
	"pending":           {pending: true},
	"request-lost":      {refund: stripesim.Fault{Drop: stripesim.DropBefore}},
	"answer-lost":       {refund: stripesim.Fault{Drop: stripesim.DropAfter}},
	"note-request-lost": {creditNote: stripesim.Fault{Drop: stripesim.DropBefore}},
	"note-answer-lost":  {creditNote: stripesim.Fault{Drop: stripesim.DropAfter}},
}

// invoiceRefund is a partial refund, so that Stripe would not stop a second one.
type invoiceRefund struct {
	request         request
	invoice, charge string
	sentTo          *replica
	answer          string // once it has succeeded
}

// rollout replaces two replicas in turn, as a rolling deployment does.
type rollout struct {
	*merchant
	replicas [2]*replica
	replaced int
	refunds  []*invoiceRefund
}

// replaceOne stops a replica while each has a refund of every scenario in flight
// at Stripe. Its successor finishes the keys that are left open.
func (o *rollout) replaceOne(next build) {
	o.t.Helper()
	successor, leaving := o.serve(next), o.replicas[o.replaced%2]
	var (
		batch   []*invoiceRefund
		faults  sync.Map // by charge or invoice; each is used once
		held    sync.Map // the charges whose refund has reached Stripe
		proceed = make(chan struct{})
		release = sync.OnceFunc(func() { close(proceed) })
		callers sync.WaitGroup
	)
	defer callers.Wait()
	defer release()
	for i, r := range o.replicas {
		for name, s := range scenarios {
			invoice := o.stripe.AddInvoice(stripesim.Invoice{Customer: o.stripe.AddCustomer(stripesim.Customer{}), Amount: 5000})
			charge := o.stripe.Invoice(invoice).Charge
			if s.pending {
				o.stripe.SetNextRefundStatus(charge, "pending")
			}
			faults.Store(charge, s.refund)
			faults.Store(invoice, s.creditNote)
			key := fmt.Sprintf("%d:%d:%s", o.replaced, i, name)
			batch = append(batch, &invoiceRefund{request: refund(key, charge, 100), invoice: invoice, charge: charge, sentTo: r})
		}
	}
	o.stripe.Intercept(func(r stripesim.Request) stripesim.Fault {
		if r.Method != http.MethodPost {
			return stripesim.Fault{}
		}
		target := r.Form.Get("charge") + r.Form.Get("invoice")
		held.Store(target, true)
		<-proceed
		stored, _ := faults.LoadAndDelete(target)
		fault, _ := stored.(stripesim.Fault)
		return fault
	})

	for _, r := range batch {
		callers.Go(func() {
			answer, err := r.sentTo.try(r.request)
			if err != nil || answer.status != http.StatusOK && answer.status != http.StatusServiceUnavailable {
				o.t.Errorf("%s was answered %d %s, %v", r.request.key, answer.status, answer.body, err)
			}
		})
	}
	for _, r := range batch {
		eventually(o.t, r.request.key+" reaches Stripe", func() bool { _, ok := held.Load(r.charge); return ok })
	}
	must(o.t, leaving.process.Process.Signal(syscall.SIGTERM))
	release()
	callers.Wait()
	must(o.t, leaving.process.Wait())
	o.replicas[o.replaced%2] = successor
	o.replaced++

	for _, r := range batch {
		if made := o.stripe.Refunds(r.charge); len(made) > 0 && made[0].Status == "pending" {
			o.stripe.SetRefundStatus(made[0].ID, "succeeded")
		}
		successor.awaitOperation(r.request.key, succeeded)
		r.answer = successor.expect(r.request, http.StatusOK, succeeded)
	}
	o.refunds = append(o.refunds, batch...)
}

// replaceBoth then checks that this build replays every key so far, finishes the
// follow-ups that the other left, and finds no drift.
func (o *rollout) replaceBoth(next build) {
	o.t.Helper()
	first := len(o.refunds)
	o.replaceOne(next)
	o.replaceOne(next)
	eventually(o.t, "the follow-ups are done", func() bool {
		return !slices.ContainsFunc(o.refunds, func(r *invoiceRefund) bool { return len(o.stripe.CreditNotes(r.invoice)) == 0 })
	})
	if !slices.ContainsFunc(o.refunds[first:], o.changedHands) {
		o.t.Errorf("no follow-up was left for the %s build to finish", next.name)
	}
	for i, r := range o.refunds {
		o.replicas[i%2].expect(r.request, http.StatusOK, r.answer)
	}
	o.mustCommand(next, "reconcile")
}

// changedHands reports whether both builds have tried to make r's credit note.
func (o *rollout) changedHands(r *invoiceRefund) bool {
	builds := map[string]bool{}
	for _, sent := range o.stripe.RequestsTo(http.MethodPost, "/v1/credit_notes") {
		if sent.Form.Get("invoice") == r.invoice {
			builds[sent.Header.Get(buildHeader)] = true
		}
	}
	return len(builds) == 2
}

// It takes over a minute, since it waits for the watcher to retry follow-ups.
func TestRollingUpgradeAndRollback(t *testing.T) {
	t.Parallel()
	old, ours := released(t), current(t)
	o := &rollout{merchant: newMerchant(t, "CREDIT_NOTES=true")}
	o.replicas = [2]*replica{o.serve(old).awaitLedger(), o.serve(old)}

	o.replaceBoth(ours)
	o.replaceBoth(old)

	for _, r := range o.refunds {
		refunds, notes := o.stripe.Refunds(r.charge), o.stripe.CreditNotes(r.invoice)
		if len(refunds) != 1 || refunds[0].Amount != 100 {
			t.Fatalf("%s made the refunds %+v", r.request.key, refunds)
		}
		o.replicas[0].expect(poll(r.request.key), http.StatusOK, refunds[0].ID)
		if len(notes) != 1 || notes[0].Refund != refunds[0].ID {
			t.Errorf("%s has the credit notes %+v", r.request.key, notes)
		}
	}
	if slices.ContainsFunc(o.started, func(r *replica) bool { return r.alerted("") }) {
		t.Error("the rollout raised an alert")
	}
}
