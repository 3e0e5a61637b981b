package attemptfeed

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/conformance"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
)

const (
	day    = 24 * time.Hour
	budget = 4100 * time.Millisecond // as the adapter gives
)

// world is a simulated Stripe and one replica's feed, on one clock.
type world struct {
	replica
	*testkit.Rig
	t *testing.T
}

func newWorld(t *testing.T) *world {
	w := &world{Rig: testkit.NewRig(t, testkit.Options{}), t: t}
	w.replica = w.newReplica(t)
	return w
}

// customersCharge adds c as a new customer's.
func (w *world) customersCharge(c stripesim.Charge) string {
	c.Customer = w.Sim.AddCustomer(stripesim.Customer{})
	return w.Sim.AddCharge(c)
}

type replica struct {
	t    *testing.T
	feed Feed
}

func (w *world) newReplica(t *testing.T) replica {
	client := stripeapi.New(stripeapi.Config{APIKey: "sk_test_simulated", BaseURL: w.StripeURL})
	return replica{t, Feed{Stripe: client, Now: w.Now, Budget: budget}}
}

func (r replica) ask(query string) (contract.PaymentAttempts, error) {
	q, err := contract.ParseAttemptsQuery([]byte(query))
	if err != nil {
		return contract.PaymentAttempts{}, err
	}
	return r.feed.Page(r.t.Context(), q)
}

// page must succeed, and fit the contract's shapes.
func (r replica) page(query string) contract.PaymentAttempts {
	r.t.Helper()
	p, err := r.ask(query)
	if err == nil {
		body, _ := json.Marshal(p) // a failure leaves no body, which is not valid
		err = conformance.Validate("list_payment_attempts", body)
	}
	if err != nil {
		r.t.Fatalf("%s: %v", query, err)
	}
	return p
}

func sinceQuery(since time.Time, limit int) string {
	return fmt.Sprintf(`{"updated_since":%q,"limit":%d}`, since.Format(time.RFC3339Nano), limit)
}

func cursorQuery(cursor string, limit int) string {
	return fmt.Sprintf(`{"cursor":%q,"limit":%d}`, cursor, limit)
}

func wantField[T any](t *testing.T, name string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}
