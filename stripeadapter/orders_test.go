package stripeadapter

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
)

func keepingOrders(sources ...mapping.OrderSource) func(*settings) {
	return merchantChooses(func(o *mapping.Options) { o.OrderRefSources = sources })
}

func orderIs(order string) map[string]string { return map[string]string{"order_id": order} }

// checkout adds a charge, and the session that it completed with an order in its metadata.
func (w *world) checkout(c stripesim.Charge, order string) string {
	id := w.Sim.AddCharge(c)
	w.Sim.AddCheckoutSession(stripesim.CheckoutSession{Charge: id, Metadata: orderIs(order), ClientReferenceID: "ref-" + order})
	return id
}

// subscribeInCheckout returns the first charge of a subscription that began two days ago.
func (w *world) subscribeInCheckout(customer, sessionsOrder, subscriptionsOrder string) string {
	began := w.Ago(2 * day)
	subscription := w.Sim.AddSubscription(stripesim.Subscription{Customer: customer, Created: began, Metadata: orderIs(subscriptionsOrder)})
	charge := w.Sim.Invoice(w.Sim.AddInvoice(stripesim.Invoice{Subscription: subscription, BillingReason: "subscription_create", Created: began})).Charge
	w.Sim.AddCheckoutSession(stripesim.CheckoutSession{Charge: charge, Metadata: orderIs(sessionsOrder)})
	return charge
}

// keepIndex does all the work on the Checkout index that is due.
func (r *replica) keepIndex() {
	r.t.Helper()
	for more, err := true, error(nil); more; {
		if more, err = r.adapter.index.Step(r.t.Context()); err != nil {
			r.t.Fatal(err)
		}
	}
}

// wantOrder checks that every read gives a charge this order, and finds its owner by it.
func (r *replica) wantOrder(charge, order string) {
	r.t.Helper()
	single := as[contract.Transaction](r.getTransaction(charge))
	wantField(r.t, "order_ref", *cmp.Or(single.OrderRef, new("")), order)
	listed := as[contract.Transactions](r.listTransactions(single.CustomerRef)).Transactions
	wantField(r.t, "as listed", listed[slices.Index(refsOf(listed), charge)], single)
	if order == "" {
		return
	}
	r.wantFound(customerQuery(map[string]string{"order_ref": order}), single.CustomerRef)
	r.wantFound(customerQuery(map[string]string{"order_ref": order, "customer_ref": single.CustomerRef}), single.CustomerRef)
	if found, err := r.adapter.account.ChargesOfOrder(r.t.Context(), order, r.adapter.cfg.Now()); err != nil || !slices.Contains(found, charge) {
		r.t.Errorf("staff find %v (%v) by %s, want %s", found, err, order, charge)
	}
}

func TestOrder_InTheSubscriptionsMetadataNeedsNoSetting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com"})
	charge := w.subscribeInCheckout(customer, "in-session", "1042")
	w.wantOrder(charge, "1042")
	w.wantFound(`{"order_ref":"in-session"}`)
	wantField(t, "reads of sessions", len(w.Sim.RequestsTo(http.MethodGet, "/v1/checkout")), 0)

	subscription := w.Sim.Invoice(w.Sim.Charge(charge).Invoice).Subscription
	w.Sim.UpdateSubscription(subscription, func(s *stripesim.Subscription) { s.Metadata = orderIs("2000") })
	w.wantFound(`{"order_ref":"2000"}`) // no charge has it yet
	w.wantFound(`{"email":"ann@example.com","order_ref":"1042"}`, customer)

	numbered := w.newReplica(t, merchantChooses(func(o *mapping.Options) { o.OrderRefInvoiceNumber = true }))
	numbered.wantOrder(charge, w.Sim.Invoice(w.Sim.Charge(charge).Invoice).Number)
}

func TestOrder_ComesFromTheFirstSourceThatHasOne(t *testing.T) {
	t.Parallel()
	const checkout, reference, receipt = mapping.FromCheckout, mapping.FromClientReferenceID, mapping.FromReceiptNumber
	for prefix, sources := range map[string][]mapping.OrderSource{"": {checkout, receipt}, "ref-": {reference, checkout}, "1000-": {receipt, checkout}} {
		for _, grouped := range []bool{false, true} {
			w := newWorld(t, keepingOrders(sources...), merchantChooses(func(o *mapping.Options) { o.GuestCharges, o.GuestsByEmail = true, grouped }))
			customer, charges := w.Sim.AddCustomer(stripesim.Customer{}), map[string]string{}
			for i, payer := range []string{"", "", customer, customer} {
				order := fmt.Sprint("A", i)
				charges[order] = w.checkout(stripesim.Charge{Customer: payer, BillingEmail: "gus@example.com", ReceiptNumber: "1000-" + order, Created: w.Ago(9 * day)}, order)
			}
			own := w.checkout(stripesim.Charge{Customer: customer, Metadata: orderIs("own"), ReceiptNumber: "1000-own"}, "shadowed")
			w.keepIndex()
			w.wantOrder(own, "own")
			for order, charge := range charges {
				for _, other := range []string{"", "ref-", "1000-"} {
					if other == prefix {
						w.wantOrder(charge, prefix+order)
					} else {
						w.wantFound(customerQuery(map[string]string{"order_ref": other + order}))
						w.wantFound(customerQuery(map[string]string{"order_ref": other + order, "transaction_ref": charge}))
					}
				}
			}
			for _, shadowed := range []string{"shadowed", "ref-shadowed", "1000-own"} {
				w.wantFound(customerQuery(map[string]string{"order_ref": shadowed}))
			}
		}
	}
}

func TestOrder_OfASessionCostsOneMoreRoundTrip(t *testing.T) {
	t.Parallel()
	w := newWorld(t, keepingOrders(mapping.FromCheckout))
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	var charge string
	for i := range 30 {
		charge = w.checkout(stripesim.Charge{Customer: customer, Created: w.Ago(time.Duration(30-i) * day)}, fmt.Sprint(i))
	}
	w.wantRounds("get_transaction", func() reply { return w.getTransaction(charge) }, 1, 1)
	w.wantRounds("list_transactions", func() reply { return w.listTransactions(customer) }, 4, 1)
	w.wantRounds("get_customer", func() reply { return w.getCustomer(customer) }, 2)

	first := w.subscribeInCheckout(customer, "sub-1", "")
	renewal := w.Sim.Invoice(w.Sim.AddInvoice(stripesim.Invoice{Subscription: w.Sim.Invoice(w.Sim.Charge(first).Invoice).Subscription})).Charge
	w.keepIndex()
	w.wantOrder(first, "sub-1")
	w.wantOrder(renewal, "")

	w.Sim.FailNext(2, http.MethodGet, "/v1/checkout/sessions", stripesim.BadGateway())
	w.getTransaction(charge).want("unavailable")
	w.listTransactions(customer).want("unavailable")
}

func TestOrder_IsFoundWithTheEmailBehindAPageOfCharges(t *testing.T) {
	t.Parallel()
	w := newWorld(t, keepingOrders(mapping.FromCheckout, mapping.FromReceiptNumber))
	customer := w.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com"})
	w.checkout(stripesim.Charge{Customer: customer, Created: w.Ago(400 * day)}, "old")
	w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(390 * day), ReceiptNumber: "1234-5678"})
	for i := range 120 {
		w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(time.Duration(i+1) * day)})
	}
	w.keepIndex()
	for _, order := range []string{"old", "1234-5678"} {
		w.wantFound(`{"email":"ann@example.com","order_ref":"`+order+`"}`, customer)
		w.wantFound(`{"order_ref":"` + order + `"}`)
	}
	w.wantFound(`{"email":"ann@example.com","order_ref":"none"}`)
}

func TestIndex_FindsAGuestInAnyCapitals(t *testing.T) {
	t.Parallel()
	for _, grouped := range []bool{false, true} {
		w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.GuestCharges, o.GuestsByEmail = true, grouped }))
		order := func(email string) string { return "guest." + w.Sim.AddGuestOrder(email, stripesim.Charge{}) }
		jane := []string{order("Jane.Doe@example.com"), order("JANE.DOE@example.com"), order("jane.doe@example.com")}
		order("Jane.Doe@example.com.au")
		w.Advance(day)
		w.wantFound(`{"email":"jane.doe@example.com"}`, jane[2])
		w.keepIndex()
		w.wantFound(`{"email":"jane.doe@example.com"}`, jane...)
		w.wantFound(`{"email":"Jane.doe@Example.com"}`, jane...)

		w.Advance(time.Minute)
		bob := order("Bob@example.com")
		w.wantFound(`{"email":"bob@example.com"}`, bob) // from the events since the last pass
		w.Advance(watcher.SweepEvery)
		w.keepIndex()
		w.Advance(watcher.SweepEvery)
		w.keepIndex()
		w.wantFound(`{"email":"bob@example.com"}`, bob)

		w.Redis().Kill()
		w.wantFound(`{"email":"jane.doe@example.com"}`, jane[2])
	}
}

func TestIndex_FollowsLateCompletionsAndReceipts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, groupingGuests, keepingOrders(mapping.FromCheckout, mapping.FromReceiptNumber))
	pass := func(after time.Duration) (calls int) {
		w.Advance(after)
		w.Sim.ResetRequests()
		w.keepIndex()
		return len(w.Sim.Requests())
	}
	before := w.Sim.AddGuestOrder("ann@example.com", stripesim.Charge{})
	pass(0)
	pass(time.Hour)
	late, during, never := w.Sim.AddCharge(stripesim.Charge{}), w.Sim.AddGuestOrder("bo@example.com", stripesim.Charge{}), w.Sim.AddGuestOrder("cy@example.com", stripesim.Charge{})
	w.Sim.AddCheckoutSession(stripesim.CheckoutSession{Charge: late, Created: w.Ago(23 * time.Hour), Email: "di@example.com", Metadata: orderIs("late")})
	pass(time.Hour)
	w.Sim.SendReceipt(before, "1111-1111")
	w.Sim.SendReceipt(during, "2222-2222")
	wantField(t, "calls while a receipt is awaited", pass(20*time.Hour), 2)
	pass(4 * time.Hour)
	wantField(t, "calls a day after the payment", pass(time.Hour), 1)
	wantField(t, "calls before a pass is due", pass(time.Minute), 0)
	w.wantOrder(late, "late")
	w.wantOrder(before, "1111-1111")
	w.wantOrder(during, "2222-2222")
	w.wantOrder(never, "")
}

func TestIndex_GoesOnAfterAFailureAndStartsAgainAfterALoss(t *testing.T) {
	t.Parallel()
	w := newWorld(t, groupingGuests, keepingOrders(mapping.FromCheckout))
	var charges []string
	for i := range 250 {
		charges = append(charges, w.checkout(stripesim.Charge{Created: w.Ago(time.Duration(i+1) * day)}, fmt.Sprint(i)))
	}
	w.checkout(stripesim.Charge{Created: w.Ago(366 * day)}, "too-old")
	step := func() error { _, err := w.adapter.index.Step(t.Context()); return err }
	w.Must(step())
	w.wantOrder(charges[0], "0")
	w.wantFound(`{"order_ref":"249"}`)

	w.Sim.Deny("checkout_session_read")
	w.Sim.ResetRequests()
	for range 60 {
		_ = step()
		w.Advance(watcher.Every)
	}
	if tries := len(w.Sim.Requests()); tries < 2 || tries > 10 {
		t.Errorf("a failing pass was tried %d times in ten minutes", tries)
	}
	w.Sim.Allow("checkout_session_read")
	w.Advance(watcher.SweepEvery)
	w.Sim.ResetRequests()
	w.newReplica(t).keepIndex()
	wantField(t, "pages left to another replica", len(w.Sim.RequestsTo(http.MethodGet, "/v1/checkout/sessions")), 2)
	w.wantOrder(charges[249], "249")
	w.wantFound(`{"order_ref":"too-old"}`)

	w.WipeRedis()
	w.wantFound(`{"order_ref":"249"}`)
	w.keepIndex()
	w.wantOrder(charges[249], "249")

	changed := w.newReplica(t, keepingOrders(mapping.FromClientReferenceID))
	changed.keepIndex()
	changed.wantOrder(charges[249], "ref-249")
	changed.wantFound(`{"order_ref":"249"}`)
}
