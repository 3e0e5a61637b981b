package stripeadapter

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"stripe-provider/contract"
)

func (r *replica) attemptsPage(query string) reply {
	r.t.Helper()
	return r.call("list_payment_attempts", http.MethodPost, "/v1/payment-attempts/list", "", query)
}

func sinceQuery(since time.Time, limit int) string {
	return fmt.Sprintf(`{"updated_since":%q,"limit":%d}`, since.Format(time.RFC3339Nano), limit)
}

func TestAttemptsAreServedOnlyWhenDeclared(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	declared := func(r *replica) bool {
		return as[contract.Description](r.call("describe", http.MethodGet, "/v1/describe", "", "")).Capabilities.PaymentAttempts
	}
	wantField(t, "declared by default", declared(w.replica), false)
	w.attemptsPage(sinceQuery(w.Ago(day), 10)).want("not_found")

	on := w.newReplica(t, servingAttempts)
	wantField(t, "declared", declared(on), true)
	wantField(t, "an empty account", string(on.attemptsPage(sinceQuery(w.Ago(day), 10)).Body), `{"attempts":[],"next_cursor":null,"has_more":false}`)
}
