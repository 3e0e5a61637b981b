package release_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"

	"stripe-provider/internal/setup/caller"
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
	request         caller.Request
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
			answer, err := r.sentTo.client.Do(o.t.Context(), r.request)
			if err != nil || answer.Status != http.StatusOK && answer.Status != http.StatusServiceUnavailable {
				o.t.Errorf("%s was answered %d %s, %v", r.request.Key, answer.Status, answer.Body, err)
			}
		})
	}
	for _, r := range batch {
		eventually(o.t, r.request.Key+" reaches Stripe", func() bool { _, ok := held.Load(r.charge); return ok })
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
		successor.awaitOperation(r.request.Key, succeeded)
		r.answer = successor.expect(r.request, http.StatusOK, succeeded)
	}
	o.refunds = append(o.refunds, batch...)
}

// replaceBoth then checks that this build replays every key so far, and finds no drift.
func (o *rollout) replaceBoth(next build) {
	o.t.Helper()
	o.replaceOne(next)
	o.replaceOne(next)
	for i, r := range o.refunds {
		o.replicas[i%2].expect(r.request, http.StatusOK, r.answer)
	}
	o.mustCommand(next, "reconcile")
}

// wantsCreditNote is true of a refund that the current build sent, or sent again.
func (o *rollout) wantsCreditNote(r *invoiceRefund) bool {
	return slices.ContainsFunc(o.stripe.RequestsTo(http.MethodPost, "/v1/refunds"), func(sent stripesim.Request) bool {
		return sent.IdempotencyKey == r.request.Key && sent.Header.Get(buildHeader) == "current"
	})
}

func (o *rollout) missingCreditNotes() (missing int) {
	for _, r := range o.refunds {
		if o.wantsCreditNote(r) && len(o.stripe.CreditNotes(r.invoice)) == 0 {
			missing++
		}
	}
	return missing
}

// It takes over a minute, since it waits for the watcher to retry follow-ups.
func TestRollingUpgradeAndRollback(t *testing.T) {
	t.Parallel()
	old, ours := released(t), current(t)
	o := &rollout{merchant: newMerchant(t, "CREDIT_NOTES=true")}
	o.replicas = [2]*replica{o.serve(old).awaitLedger(), o.serve(old)}

	o.replaceBoth(ours)
	o.replaceBoth(old)
	if o.missingCreditNotes() == 0 {
		t.Fatal("no follow-up was left waiting through the rollback")
	}
	o.replaceBoth(ours)

	eventually(t, "the follow-ups are done", func() bool { return o.missingCreditNotes() == 0 })
	for _, r := range o.refunds {
		refunds, notes := o.stripe.Refunds(r.charge), o.stripe.CreditNotes(r.invoice)
		if len(refunds) != 1 || refunds[0].Amount != 100 {
			t.Fatalf("%s made the refunds %+v", r.request.Key, refunds)
		}
		o.replicas[0].expect(poll(r.request.Key), http.StatusOK, refunds[0].ID)
		if len(notes) > 1 || len(notes) == 1 && (!o.wantsCreditNote(r) || notes[0].Refund != refunds[0].ID) {
			t.Errorf("%s has the credit notes %+v", r.request.Key, notes)
		}
	}
	if slices.ContainsFunc(o.started, func(r *replica) bool { return r.alerted("") }) {
		t.Error("the rollout raised an alert")
	}
}
