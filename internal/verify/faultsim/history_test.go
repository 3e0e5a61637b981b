package faultsim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

// key is the history of one idempotency key.
type key struct {
	name          string
	kind          contract.Kind
	target        *target
	calls         []*call
	answers       []answer
	sends, fences []write
	effects       []effect

	// receipts is the earliest that the ledger has dated it: at first, and after
	// Redis lost its record.
	receipts [2]time.Time
	loss     keyLoss
	alerts   map[idem.Change]bool

	doubtSince    time.Time // when a send first left, and nothing that came back said whether it ran
	stored500     bool      // Stripe answers every send of it with a 500
	spent         int       // how many of its keys at Stripe have replayed an error
	storedErrorAt time.Time // since when it answers with a rejection
	toldReplay    []*call   // the calls whose send got that rejection replayed
	twoWrites     bool      // it has a schedule to release first
	released      bool      // and did
}

func (w *world) noteReceipt(k *key, at time.Time) {
	receipt := &k.receipts[0]
	if k.loss.record() && !at.Before(w.lostAt.Truncate(time.Millisecond)) {
		receipt = &k.receipts[1]
	}
	if !at.IsZero() && (receipt.IsZero() || at.Before(*receipt)) {
		*receipt = at
	}
}

// receivedAt is the receipt that k's record showed at a time.
func (k *key) receivedAt(at time.Time) time.Time {
	if again := k.receipts[1]; !again.IsZero() && !again.After(at) {
		return again
	}
	return k.receipts[0]
}

// stage is how far an answer says that its key has come.
type stage int

const (
	stageSilent stage = iota // no answer, a 429 or a 503
	stageUnknown
	stageOpen    // received, with no refund to show
	stagePending // a refund exists
	stageSucceeded
	stageReversed
	stageRefused
	stageConflict // received, with other parameters
)

func (s stage) final() bool { return s >= stageSucceeded }

func (s stage) String() string {
	return [...]string{"nothing", "unknown", "open", "pending", "succeeded", "reversed", "refused", "conflict"}[s]
}

// answer is what one request was told.
type answer struct {
	call  *call
	at    time.Time
	asked contract.Mutation // zero for a poll

	stage  stage
	code   contract.Code
	result contract.Mutation // what a result says was done
	ref    string            // of the refund
}

func (a answer) String() string {
	return fmt.Sprintf("%s %s%s (%s, at %s)", a.stage, a.code, a.ref, a.call.name, a.at.Sub(a.call.world.began))
}

type resultBody struct {
	Status          contract.Status
	TransactionRef  string `json:"transaction_ref"`
	SubscriptionRef string `json:"subscription_ref"`
	RefundRef       string `json:"refund_ref"`
	AtPeriodEnd     bool   `json:"at_period_end"`
	Amount          contract.Money
}

// recordAnswer reads an answer as Chargeless would, and adds it to its key's history.
func (w *world) recordAnswer(c *call, asked contract.Mutation, response *httptest.ResponseRecorder) answer {
	var body struct {
		resultBody
		Result         *resultBody
		Refusal, Error contract.Refusal
	}
	err := json.Unmarshal(response.Body.Bytes(), &body)
	result := body.resultBody
	if body.Result != nil {
		result = *body.Result
	}
	a := answer{call: c, at: time.Now(), asked: asked, code: body.Error.Code + body.Refusal.Code, ref: result.RefundRef}
	if result.TransactionRef != "" {
		a.result = contract.Mutation{Kind: contract.KindRefund, TargetRef: result.TransactionRef, Amount: result.Amount}
	} else if result.SubscriptionRef != "" {
		a.result = contract.Mutation{Kind: contract.KindCancel, TargetRef: result.SubscriptionRef, AtPeriodEnd: result.AtPeriodEnd}
	}

	switch {
	case err == nil && (a.code == contract.Unavailable || a.code == contract.RateLimited):
		a.code = "" // which of the two is immaterial
	case body.Status == contract.StatusUnknown:
		a.stage = stageUnknown
	case body.Status == contract.StatusPending && a.ref != "":
		a.stage = stagePending
	case body.Status == contract.StatusPending, a.code == contract.InProgress:
		a.stage = stageOpen
	case body.Status == contract.StatusSucceeded:
		a.stage = stageSucceeded
	case body.Status == contract.StatusFailed && body.Result != nil:
		a.stage = stageReversed
	case body.Status == contract.StatusFailed, response.Code == http.StatusUnprocessableEntity:
		a.stage = stageRefused
	case a.code == contract.NotFound && !c.poll:
		a.stage, a.code = stageRefused, contract.TargetNotFound
	case a.code == contract.IdempotencyConflict:
		a.stage = stageConflict
	default:
		w.violate(c.name, badAnswer, "%d %s", response.Code, response.Body)
	}
	w.tracef(c.name, "is told %s %s%s", a.stage, a.code, a.ref)
	if a.stage != stageSilent {
		w.locked(func() { c.key.answers = append(c.key.answers, a) })
	}
	return a
}

// effect is one execution of a key, by Stripe's account of it. Stripe's own
// times are whole seconds. Those of what never happened are zero.
type effect struct {
	did                        contract.Mutation
	ref                        string // of the refund
	created, succeeded, failed time.Time
}

// audit gives each key what it executed.
func (w *world) audit() {
	for _, r := range w.stripe.AllRefunds() {
		k := w.byName[r.Metadata["chargeless_key"]]
		if k == nil {
			if r.Metadata[byHand] == "" {
				w.violate(r.ID, unstamped, "of %d", r.Amount)
			}
			continue
		}
		e := effect{
			did: contract.Mutation{Kind: contract.KindRefund, TargetRef: r.Charge, Amount: contract.Money{AmountMinor: r.Amount, Currency: "USD"}},
			ref: r.ID, created: r.Created, succeeded: r.Created, failed: r.FailedAt,
		}
		if w.stripe.Charge(r.Charge).RefundStatus == "pending" {
			e.succeeded = w.succeeded[r.ID]
		}
		k.effects = append(k.effects, e)
	}

	// A cancellation's stamp can be overwritten, so it is traced by its request.
	for _, e := range w.subscriptionEvents() {
		o, at := e.Data.Object, time.Unix(e.Created, 0)
		if k := w.senders[e.Request.ID]; k != nil {
			did := contract.Mutation{Kind: contract.KindCancel, TargetRef: o.ID, AtPeriodEnd: o.Status != "canceled"}
			k.effects = append(k.effects, effect{did: did, created: at, succeeded: at})
		}
	}
}

type stripeEvent struct {
	ID      string
	Created int64
	Request struct{ ID string }
	Data    struct{ Object struct{ ID, Status string } }
}

func (w *world) subscriptionEvents() (events []stripeEvent) {
	const path = "/v1/events?limit=100&types[0]=customer.subscription.updated&types[1]=customer.subscription.deleted"
	for after := ""; ; after = "&starting_after=" + events[len(events)-1].ID {
		r, answer := httptest.NewRequest(http.MethodGet, path+after, nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer sk_test_simulated")
		w.stripe.ServeHTTP(answer, r)
		var page struct {
			Data    []stripeEvent
			HasMore bool `json:"has_more"`
		}
		if err := json.Unmarshal(answer.Body.Bytes(), &page); err != nil || answer.Code != http.StatusOK {
			w.t.Fatalf("listing events: %d %s", answer.Code, answer.Body)
		}
		events = append(events, page.Data...)
		if !page.HasMore {
			return events
		}
	}
}
