package stripeadapter

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
)

func groupingGuests(s *settings) {
	s.account.Mapping.GuestCharges, s.account.Mapping.GuestsByEmail = true, true
}

func refsOf(transactions []contract.Transaction) (refs []string) {
	for _, t := range transactions {
		refs = append(refs, t.TransactionRef)
	}
	return refs
}

func TestRepeatGuestIsOneCustomer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, groupingGuests, servingAttempts)
	var orders []string
	for i := range 12 {
		at := w.Ago(time.Duration(20-i) * day)
		orders = append(orders, w.Sim.AddGuestOrder("gus@example.com", stripesim.Charge{
			Created: at, BillingEmail: "typed@example.com", Metadata: map[string]string{"order_id": fmt.Sprint("ord_", i)},
		}))
		if i < 11 {
			w.Sim.AddRefund(stripesim.Refund{Charge: orders[i], Created: at})
		}
	}
	name, newest := "guest."+orders[0], orders[11]

	got := as[contract.Customer](w.getCustomer(name))
	wantField(t, "emails", got.Emails, []string{"gus@example.com"})
	wantField(t, "account_created_at", got.AccountCreatedAt, contract.TimeOf(w.Ago(20*day)))
	wantField(t, "prior_refunds", len(got.PriorRefunds), 11)
	w.wantFound(`{"email":"Gus@example.com"}`, name)
	w.wantFound(`{"email":"gus@example.com","order_ref":"ord_7","card_last4":"4242"}`, name)
	w.wantFound(`{"email":"typed@example.com","order_ref":"ord_7"}`)
	w.wantFound(`{"card_last4":"4242"}`)

	// Each is within three round trips of an ordinary customer's read.
	w.wantRounds("get_transaction", func() reply { return w.getTransaction(newest) }, 1, 1, 1)
	w.wantRounds("list_transactions", func() reply { return w.listTransactions(name) }, 1, 1, 1)
	w.wantRounds("get_customer, with twelve cards", func() reply { return w.getCustomer(name) }, 1, 1, 1, 2)

	w.refund("k", newest, 100).want("succeeded")
	wantField(t, "key of the newest refund", as[contract.Customer](w.getCustomer(name)).PriorRefunds[0].IdempotencyKey, new("k"))
	wantField(t, "an attempt's customer_ref", as[contract.PaymentAttempts](w.attemptsPage(sinceQuery(w.Ago(30*day), 1))).Attempts[0].CustomerRef, nil)

	late := w.Sim.AddCharge(stripesim.Charge{})
	w.Sim.AddCheckoutSession(stripesim.CheckoutSession{Charge: late, Email: "gus@example.com", Created: w.Ago(21 * day)})
	wantField(t, "owner of a new order from the oldest session", as[contract.Transaction](w.getTransaction(late)).CustomerRef, name)
}

func TestGuestsHistoryCountsOtherGuestsOnTheSameCard(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		noSearch         bool
		unrefunded, want int
	}{
		"a card with few charges":   {want: 1},
		"one with more than a page": {unrefunded: 120, want: 1},
		"an account without Search": {noSearch: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, groupingGuests, func(s *settings) { s.sim.NoSearch = tc.noSearch })
			card := stripesim.Charge{Fingerprint: "same", Created: w.Ago(day)}
			other := w.Sim.AddGuestOrder("old@example.com", card)
			w.Sim.AddRefund(stripesim.Refund{Charge: other, Amount: 1})
			w.Sim.AddDispute(stripesim.Dispute{Charge: other})
			w.Sim.AddRefund(stripesim.Refund{Charge: w.customersCharge(card)})
			w.Sim.AddRefund(stripesim.Refund{Charge: w.Sim.AddGuestOrder("old@example.com", stripesim.Charge{})})
			for range tc.unrefunded {
				w.Sim.AddCharge(card)
			}
			own := w.Sim.AddGuestOrder("new@example.com", card)
			w.Sim.AddRefund(stripesim.Refund{Charge: own, Amount: 2})

			got := as[contract.Customer](w.getCustomer("guest." + own))
			wantField(t, "prior_refunds", len(got.PriorRefunds), 1+tc.want)
			wantField(t, "prior_chargebacks", len(got.PriorChargebacks), tc.want)
			wantField(t, "listed", refsOf(as[contract.Transactions](w.listTransactions("guest."+own)).Transactions), []string{own})

			alone := w.newReplica(t, func(s *settings) { s.account.Mapping.GuestsByEmail = false })
			wantField(t, "prior_refunds without by_email", len(as[contract.Customer](alone.getCustomer("guest."+own)).PriorRefunds), 1)
		})
	}
}

func TestMain(m *testing.M) {
	// A fixed seed, unless RAPID_SEED or -rapid.seed gives another.
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	_ = flag.Set("rapid.checks", "25") // each makes some hundred calls over HTTP
	os.Exit(m.Run())
}

func TestEveryReadAgreesOnWhoOwnsACharge(t *testing.T) {
	t.Parallel()
	w := newWorld(t, groupingGuests, keepingOrders(mapping.FromCheckout, mapping.FromReceiptNumber))
	index, run := w.adapter.index, 0
	rapid.Check(t, func(rt *rapid.T) {
		run++ // each run has its own emails, orders and cards in the one account
		w.Advance(day)
		owners, orders, inSessions := addShoppers(rt, w, run)
		w.Advance(2 * time.Hour) // the account's newest charges no longer show them
		complete := setHints(rt, w, index)
		owned := map[string][]string{}
		for charge, owner := range owners {
			owned[owner] = append(owned[owner], charge)
		}
		wantFound := func(field, value string, want ...string) {
			var got []string
			for _, c := range as[contract.Candidates](w.find(customerQuery(map[string]string{field: value}))).Candidates {
				got = append(got, c.CustomerRef)
			}
			// Without true hints a search may miss someone, and still finds no stranger.
			missing := !complete && (field == "email" || field == "order_ref")
			slices.Sort(got)
			if !slices.Equal(got, want) && (!missing || slices.ContainsFunc(got, func(ref string) bool { return !slices.Contains(want, ref) })) {
				rt.Fatalf("%s %s finds %v, want %v", field, value, got, want)
			}
		}
		for _, local := range []string{"gus", "jo.gus"} {
			email := fmt.Sprint(local, run, "@example.com")
			var payers []string
			for charge, owner := range owners {
				if _, inCheckout := inSessions[charge]; inCheckout && strings.EqualFold(w.Sim.Charge(charge).BillingEmail, email) {
					payers = append(payers, owner)
				}
			}
			wantFound("email", email, slices.Compact(slices.Sorted(slices.Values(payers)))...)
		}
		for _, charge := range slices.Sorted(maps.Keys(owners)) {
			owner, single := owners[charge], as[contract.Transaction](w.getTransaction(charge))
			listed := as[contract.Transactions](w.listTransactions(owner)).Transactions
			if got := slices.Sorted(slices.Values(refsOf(listed))); single.CustomerRef != owner || !slices.Equal(got, slices.Sorted(slices.Values(owned[owner]))) {
				rt.Fatalf("%s is owned by %s, want %s, who has %v and should have %v", charge, single.CustomerRef, owner, got, owned[owner])
			}
			wantField(t, "the listed "+charge, listed[slices.Index(refsOf(listed), charge)], single)
			wantField(t, "get_customer", as[contract.Customer](w.getCustomer(owner)).CustomerRef, owner)
			wantFound("transaction_ref", charge, owner)
			wantFound("customer_ref", owner, owner)
			if order := orders[charge]; order != "" {
				wantField(t, "order_ref", single.OrderRef, &order)
				wantFound("order_ref", order, owner)
			}
			if name := "guest." + charge; name != owner {
				w.getCustomer(name).want("not_found")
				w.listTransactions(name).want("not_found")
				wantFound("customer_ref", name)
			}
		}
	})
}

// setHints leaves the Checkout index in any state, and reports whether it has every true hint.
func setHints(t *rapid.T, w *world, index *watcher.CheckoutIndex) (complete bool) {
	state := rapid.SampledFrom([]string{"current", "stale", "lost", "wrong", "true and wrong"}).Draw(t, "index")
	newest, err := w.adapter.account.api.CompletedSessions("").Page(t.Context(), stripeapi.Span{Limit: 8})
	w.Must(err)
	wrong := []string{"cs_none", "search", "../../charges"}
	for _, session := range newest.Data {
		wrong = append(wrong, session.ID)
	}
	switch state {
	case "current":
		w.keepIndex()
	case "lost":
		w.WipeRedis()
	}
	w.adapter.account.hinted = index.Sessions
	if strings.HasSuffix(state, "wrong") {
		wrong = wrong[:len(wrong)-min(len(wrong), map[string]int{"wrong": 2}[state])]
		w.adapter.account.hinted = func(context.Context, mapping.Hint) ([]string, error) { return wrong, nil }
	}
	return state == "current" || state == "true and wrong"
}

// addShoppers adds a few charges of every kind, oldest first, and returns each
// one's rightful owner, its order, and its completed session.
func addShoppers(t *rapid.T, w *world, run int) (owners, orders, sessions map[string]string) {
	owners, orders, sessions = map[string]string{}, map[string]string{}, map[string]string{}
	names := map[string]string{} // by email
	for i := range rapid.IntRange(1, 6).Draw(t, "charges") {
		w.Advance(rapid.SampledFrom([]time.Duration{0, time.Hour}).Draw(t, "wait"))
		email := fmt.Sprintf(rapid.SampledFrom([]string{"gus%d@example.com", "Gus%d@example.com", "jo.gus%d@example.com"}).Draw(t, "email"), run)
		order := fmt.Sprint("ord_", run, "_", i)
		c := stripesim.Charge{BillingEmail: email, Fingerprint: fmt.Sprint("card", run), Metadata: map[string]string{"order_id": "#" + order}}
		var id string
		checkOut := func() {
			var session stripesim.CheckoutSession
			switch rapid.SampledFrom([]string{"charge", "session", "receipt"}).Draw(t, "the order is on the") {
			case "session": // a receipt that bears the last shopper's order must not lead here
				c.Metadata, session.Metadata, c.ReceiptNumber = nil, c.Metadata, fmt.Sprint("ord_", run, "_", i-1)
			case "receipt":
				c.Metadata, c.ReceiptNumber = nil, order
			}
			id = w.Sim.AddCharge(c)
			session.Charge = id
			sessions[id] = w.Sim.AddCheckoutSession(session)
		}
		switch kind := rapid.SampledFrom([]string{"checkout", "after a decline", "no session", "expired session", "customer"}).Draw(t, "kind"); kind {
		case "customer":
			c.Customer = w.Sim.AddCustomer(stripesim.Customer{Email: email})
			checkOut()
			owners[id] = c.Customer
		case "no session", "expired session":
			id = w.Sim.AddCharge(c)
			owners[id] = "guest." + id
			if kind == "expired session" {
				w.Sim.AddCheckoutSession(stripesim.CheckoutSession{Charge: id, Expired: true})
			}
		default:
			if kind == "after a decline" {
				declined := w.Sim.AddCharge(stripesim.Charge{BillingEmail: email, Status: "failed"})
				owners[declined], c.PaymentIntent = "guest."+declined, w.Sim.Charge(declined).PaymentIntent
			}
			checkOut()
			if names[email] == "" {
				names[email] = "guest." + id
			}
			owners[id] = names[email]
		}
		orders[id] = order
		if status := rapid.SampledFrom([]string{"", "succeeded", "pending", "failed"}).Draw(t, "refund"); status != "" {
			w.Sim.AddRefund(stripesim.Refund{Charge: id, Amount: 1, Status: status, Created: w.Ago(time.Second), FailedAt: w.Now()})
		}
	}
	return owners, orders, sessions
}
