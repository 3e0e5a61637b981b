package reconcile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/stripeadapter"
)

const day = 24 * time.Hour

// fixture is the three parties, on one clock.
type fixture struct {
	Config
	*testkit.Rig
	t      *testing.T
	ledger *idem.Ledger
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	b := &fixture{t: t, Rig: testkit.NewRig(t, testkit.Options{})}
	client := b.Redis().Client()
	b.ledger = idem.NewLedger(idem.Config{Redis: client, Namespace: "{test}", Now: b.Clock.Now})
	b.Since, b.Notes = b.Ago(day), audit.New(b.ledger)
	b.Inbox = inbox.New(inbox.Config{Redis: client, Namespace: "{test}", Secrets: []string{"srwh_1"}, Alerts: alert.New(alert.Config{}), Now: b.Clock.Now})
	b.useAccount("sk_test_1", b.StripeURL)
	return b
}

func (b *fixture) useAccount(apiKey, url string) {
	account := stripeadapter.NewAccount(stripeadapter.AccountConfig{APIKey: apiKey, BaseURL: url})
	b.Stripe, b.Machine = account.Client(), idem.NewMachine(b.ledger, account)
}

// refund asks for 1000 of a new charge under key, and returns the refund's id
// if Stripe made one.
func (b *fixture) refund(key string, charge stripesim.Charge) (chargeID, refundID string) {
	charge.Customer = b.Sim.AddCustomer(stripesim.Customer{})
	chargeID = b.Sim.AddCharge(charge)
	amount := contract.Money{AmountMinor: 1000, Currency: strings.ToUpper(b.Sim.Charge(chargeID).Currency)}
	_, _ = b.Machine.Execute(b.t.Context(), key, contract.Mutation{Kind: contract.KindRefund, TargetRef: chargeID, Amount: amount, Reason: "other"}, "")
	for _, r := range b.Sim.Refunds(chargeID) {
		refundID = r.ID
	}
	return chargeID, refundID
}

func (b *fixture) subscription() string {
	return b.Sim.AddSubscription(stripesim.Subscription{Customer: b.Sim.AddCustomer(stripesim.Customer{})})
}

func (b *fixture) cancel(key string) string {
	id := b.subscription()
	_, _ = b.Machine.Execute(b.t.Context(), key, contract.Mutation{Kind: contract.KindCancel, TargetRef: id, AtPeriodEnd: true, Reason: "other"}, "")
	return id
}

func (b *fixture) poll(key string) { _, _ = b.Machine.Operation(b.t.Context(), key) }

// once calls do when a run first reports progress in the given step.
func (b *fixture) once(step string, do func()) {
	do = sync.OnceFunc(do)
	b.Progress = func(what string, _ int) {
		if what == step {
			do()
		}
	}
}

// deliver sends an event about a refund of 10.00 USD, or a cancellation. Each
// pair of edits replaces text in its body.
func (b *fixture) deliver(target, operation string, edits ...string) {
	b.t.Helper()
	kind, amount := contract.KindRefund, `{"amount_minor":1000,"currency":"USD"}`
	if strings.HasPrefix(target, "sub_") {
		kind, amount = contract.KindCancel, "null"
	}
	body := []byte(strings.NewReplacer(edits...).Replace(fmt.Sprintf(
		`{"id":%q,"type":"action.executed","data":{"action_id":%q,"action_type":%q,"amount":%s,"connection_id":"ours",`+
			`"target":{"provider_id":%q},"provider_operation_id":%q,"case":{"number":482},"executed_at":%q,"revised_from_failed":false}}`,
		caller.NewID(), caller.NewID(), kind, amount, target, operation, b.Clock.Now().Format(time.RFC3339))))
	request, answer := httptest.NewRequest(http.MethodPost, "/webhooks/chargeless", bytes.NewReader(body)), httptest.NewRecorder()
	contract.SignEvent(request.Header, body, "srwh_1", b.Clock.Now())
	b.Inbox.ServeHTTP(answer, request)
	if answer.Code != http.StatusOK {
		b.t.Fatalf("%d %s", answer.Code, answer.Body)
	}
}

// want runs a reconciliation two minutes on, and checks its findings.
func (b *fixture) want(findings ...string) Report {
	b.t.Helper()
	b.Advance(2 * time.Minute)
	b.Now = b.Clock.Now()
	b.Sim.ResetRequests()
	report, err := Run(b.t.Context(), b.Config)
	if err != nil {
		b.t.Fatal(err)
	}
	var got []string
	for _, f := range report.Findings {
		got = append(got, string(f.Severity)+" "+f.Kind)
		if f.NextStep == "" || f.TargetRef == "" || f.Key+f.ActionID == "" {
			b.t.Errorf("%+v lacks its ids or a next step", f)
		}
	}
	if !slices.Equal(got, findings) || report.Drift != strings.Count(strings.Join(findings, " "), "drift ") {
		b.t.Fatalf("got %q, want %q\n%+v", got, findings, report)
	}
	if all := b.Sim.Requests(); len(all) != len(b.Sim.RequestsTo("GET", "/")) {
		b.t.Fatalf("reconciling wrote to Stripe: %v", all)
	}
	return report
}

func TestRun(t *testing.T) {
	t.Parallel()
	card, debit := stripesim.Charge{}, stripesim.Charge{Method: "sepa_debit"}
	stamp := func(key string) map[string]string { return map[string]string{"chargeless_key": key} }
	for name, scenario := range map[string]func(*fixture){
		"all three agree": func(b *fixture) {
			b.deliver(b.refund("usd", card))
			charge, refund := b.refund("jpy", stripesim.Charge{Currency: "jpy"})
			b.deliver(charge, refund, "USD", "JPY")
			b.deliver(b.cancel("cancel"), "")
			b.refund("waiting", debit)
			b.refund("refused", stripesim.Charge{Amount: 500})
			want := []Total{{"JPY", 1000, 1000, 1000, 0}, {"USD", 1000, 1000, 1000, 1000}}
			if got := b.want(); !slices.Equal(got.Totals, want) || got.Actions != 3 {
				b.t.Errorf("got %+v", got)
			}
		},
		"hand refunds, dispute actions and other connections are skipped": func(b *fixture) {
			b.Sim.AddRefund(stripesim.Refund{Charge: b.Sim.AddCharge(card)})
			b.deliver("ch_disputed", "", `"refund"`, `"dispute_accept"`)
			b.deliver("gp.4031-2290", "gp.1")
			b.deliver("ch_elsewhere", "re_elsewhere", "ours", "theirs")
			b.want("drift not_at_stripe")
			b.ConnectionID = "ours"
			if b.want("drift not_at_stripe").Findings[0].TargetRef != "gp.4031-2290" {
				b.t.Error("the connection did not decide")
			}
		},
		"a wrong connection id does not turn the comparison off": func(b *fixture) {
			b.deliver(b.refund("k", card))
			b.ConnectionID = "mistyped"
			b.want("drift other_connection", "notice no_event")
		},
		"two actions name one refund": func(b *fixture) {
			charge, refund := b.refund("k", card)
			b.deliver(charge, refund)
			b.deliver(charge, refund)
			b.want("drift not_at_stripe")
		},
		"a refund from before the window is compared, and in no total": func(b *fixture) {
			settled, settledRefund := b.refund("settled", debit)
			waiting, waitingRefund := b.refund("waiting", debit)
			b.Advance(time.Hour)
			b.Since = b.Clock.Now()
			b.Sim.SetRefundStatus(settledRefund, "succeeded")
			b.poll("settled")
			b.deliver(settled, settledRefund)
			b.deliver(waiting, waitingRefund)
			if got := b.want("drift not_at_stripe"); len(got.Totals) > 0 {
				b.t.Errorf("got %+v", got.Totals)
			}
		},
		"a pending refund that fails is not forgotten": func(b *fixture) {
			_, refund := b.refund("k", debit)
			b.Sim.SetRefundStatus(refund, "failed")
			b.want("notice just_settled", "notice refund_failed")
			b.Repair = true
			b.want("repaired just_settled", "notice refund_failed")
			b.want("notice refund_failed")
		},
		"a refund that the bank sent back": func(b *fixture) {
			charge, refund := b.refund("k", card)
			b.deliver(charge, refund)
			b.Sim.SetRefundStatus(refund, "requires_action")
			b.want("notice returned")
		},
		"a success that another account's key cannot see": func(b *fixture) {
			b.refund("refund", card)
			b.cancel("cancel")
			other := httptest.NewServer(stripesim.New(stripesim.Options{}))
			defer other.Close()
			b.useAccount("sk_test_2", other.URL)
			b.want("drift not_at_stripe", "drift not_at_stripe", "notice no_event", "notice no_event")
		},
		"a repair takes nothing from another account": func(b *fixture) {
			b.refund("ours", card)
			theirs := stripesim.New(stripesim.Options{Now: b.Clock.Now})
			theirs.AddRefund(stripesim.Refund{ID: "re_theirs", Charge: theirs.AddCharge(card), Metadata: stamp("theirs")})
			other := httptest.NewServer(theirs)
			defer other.Close()
			b.useAccount("sk_test_2", other.URL)
			b.Repair, b.Now = true, b.Clock.Now()
			if _, err := Run(b.t.Context(), b.Config); !errors.Is(err, idem.ErrWrongAccount) {
				b.t.Errorf("got %v", err)
			}
		},
		"an event with no operation id is matched by its charge and amount": func(b *fixture) {
			charge, _ := b.refund("k", card)
			b.deliver(charge, "")
			b.want()
		},
		"an executed action that Stripe lacks": func(b *fixture) {
			b.deliver(b.Sim.AddCharge(card), "re_none")
			b.deliver(b.subscription(), "")
			b.deliver("sub_none", "")
			_, refund := b.refund("k", card)
			b.deliver("ch_another", refund)
			b.deliver(b.refund("pending", debit))
			b.want(slices.Repeat([]string{"drift not_at_stripe"}, 5)...)
		},
		"another amount": func(b *fixture) {
			charge, refund := b.refund("k", card)
			b.deliver(charge, refund, `:1000`, `:1001`)
			b.want("drift amount_differs")
		},
		"a cancellation that the customer took back still happened": func(b *fixture) {
			id := b.cancel("k")
			b.deliver(id, "")
			b.Sim.ResumeSubscription(id)
			b.want()
			b.Advance(10 * day)
			b.Since = b.Clock.Now()
			b.deliver(id, "") // which the old stamp must not vouch for
			b.want("drift not_at_stripe")
		},
		"a portal cancellation long after our key expired is no drift": func(b *fixture) {
			id := b.cancel("k")
			b.Sim.ResumeSubscription(id)
			b.Advance(b.ledger.Config().Retention + 10*day)
			b.Redis().Client().FlushAll(b.t.Context()) // Redis expires keys by its own clock
			b.Since = b.Clock.Now().Add(-day)
			b.Sim.CancelSubscription(id, true)
			b.want()
			b.deliver(id, "") // which has the subscription itself read
			b.want()
		},
		"a typed or copied stamp is no drift, and is not restored": func(b *fixture) {
			b.deliver(b.cancel("k"), "")
			for _, forge := range []func(*stripesim.Subscription){
				func(s *stripesim.Subscription) { s.Comment = "chargeless:typed other" },
				func(s *stripesim.Subscription) { s.Metadata = stamp("k") },
			} {
				id := b.subscription()
				b.Sim.CancelSubscription(id, true)
				b.Sim.UpdateSubscription(id, forge)
				b.deliver(id, "")
			}
			b.Repair = true
			if got := b.want(); got.Stamps != 1 {
				b.t.Errorf("got %+v", got)
			}
		},
		"lost records are reported, then repaired": func(b *fixture) {
			b.refund("refund", card)
			b.cancel("cancel")
			b.Redis().Client().FlushAll(b.t.Context())
			b.want("drift missing_record", "drift missing_record")
			b.want("drift missing_record", "drift missing_record")
			b.Repair = true
			b.want("repaired missing_record", "repaired missing_record", "notice no_event", "notice no_event")
			b.Repair = false
			b.want("notice no_event", "notice no_event")
		},
		"a refused key that ran, and a key that ran twice, cannot be repaired": func(b *fixture) {
			small, _ := b.refund("refused", stripesim.Charge{Amount: 500})
			b.Sim.AddRefund(stripesim.Refund{Charge: small, Metadata: stamp("refused")})
			charge, refund := b.refund("twice", card)
			b.deliver(charge, refund)
			b.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1000, Metadata: stamp("twice")})
			b.Repair = true
			b.want("drift contradicted_record", "drift contradicted_record")
		},
		"a reversal is drift only while the ledger has not noticed it": func(b *fixture) {
			charge, refund := b.refund("k", card)
			b.deliver(charge, refund)
			b.Sim.SetRefundStatus(refund, "failed")
			b.want("drift stale_record", "notice reversal")
			b.poll("k")
			b.want("notice reversal")
		},
		"a reversal of an old refund that no event told of": func(b *fixture) {
			_, refund := b.refund("k", card)
			b.Advance(20 * day)
			b.Since = b.Clock.Now().Add(-day)
			b.Sim.SetRefundStatus(refund, "failed")
			b.want("drift stale_record", "notice reversal")
			b.poll("k")
			b.want("notice reversal")
		},
		"a key in doubt that ran late": func(b *fixture) {
			b.Sim.FailNext(1, "POST", "/", stripesim.ServerError(stripesim.WorkLate))
			b.refund("k", card)
			b.Advance(time.Hour)
			b.Sim.RunLate()
			b.want("drift stale_record")
			b.Repair = true
			b.want("repaired stale_record", "notice no_event")
		},
		"a key is open too long after its window, or 14 days if it is a pending bank refund": func(b *fixture) {
			b.Sim.FailNext(1, "POST", "/", stripesim.ServerError(stripesim.WorkNone))
			b.refund("doubt", card)
			b.refund("pending", debit)
			b.want()
			b.Advance(time.Hour)
			b.want("drift open_too_long")
			b.Advance(2 * day)
			b.Since = b.Clock.Now()
			b.want("drift open_too_long", "notice bank_pending")
			b.Advance(12*day - 2*time.Hour)
			b.want("drift open_too_long", "notice bank_pending")
			b.Advance(time.Hour)
			b.want("drift open_too_long", "drift open_too_long")
		},
		"a card refund is open too long after a day": func(b *fixture) {
			b.refund("k", stripesim.Charge{Last4: "7726"})
			b.want()
			b.Advance(day)
			b.want("drift open_too_long")
		},
		"a refund that has just settled is not open too long": func(b *fixture) {
			_, refund := b.refund("k", debit)
			b.Advance(15 * day)
			b.Sim.SetRefundStatus(refund, "succeeded")
			b.want("notice just_settled")
		},
		"a note after a late success acknowledges it, and one before does not": func(b *fixture) {
			note := func() {
				if err := b.Notes.Note(b.t.Context(), audit.Actor{Name: "ann"}, "k", "seen"); err != nil {
					b.t.Fatal(err)
				}
			}
			_, refund := b.refund("k", debit)
			b.Advance(2 * day)
			note()
			b.Advance(day)
			b.Sim.SetRefundStatus(refund, "succeeded")
			b.poll("k")
			b.want("drift late_success")
			note()
			b.want()
		},
		"a refund that settles during the run is reported as settled": func(b *fixture) {
			_, refund := b.refund("k", debit)
			b.once("stamps at Stripe", func() {
				b.Sim.SetRefundStatus(refund, "succeeded")
				b.poll("k")
			})
			if got := b.want("notice no_event"); got.Totals[0] != (Total{Currency: "USD", Ledger: 1000, Stripe: 1000}) {
				b.t.Errorf("got %+v", got.Totals)
			}
		},
		"a record that catches up during the run is no drift": func(b *fixture) {
			charge, refund := b.refund("k", card)
			b.deliver(charge, refund)
			b.Sim.SetRefundStatus(refund, "failed")
			b.once("actions joined", func() { b.poll("k") })
			b.want("notice reversal")
		},
		"a success after Chargeless stopped asking": func(b *fixture) {
			charge, refund := b.refund("k", debit)
			b.Advance(3 * day)
			b.Sim.SetRefundStatus(refund, "succeeded")
			b.poll("k")
			b.want("drift late_success")
			b.deliver(charge, refund, `"revised_from_failed":false`, `"revised_from_failed":true`)
			b.want("notice revised_from_failed")
		},
		"a stamp that was edited away is no drift": func(b *fixture) {
			_, refund := b.refund("k", card)
			b.Sim.SetRefundMetadata(refund, stamp(""))
			if got := b.want("notice no_event"); got.Totals[0].Stripe != 1000 {
				b.t.Errorf("got %+v", got.Totals)
			}
			b.Sim.SetRefundStatus(refund, "failed")
			b.Repair = true
			b.want("repaired stale_record", "notice reversal")
		},
		"Stripe's rate limit only slows a run": func(b *fixture) {
			b.deliver(b.refund("k", card))
			b.Sim.FailNext(2, "GET", "/v1/refunds", stripesim.RateLimited())
			b.want()
		},
		"a failed page is read again": func(b *fixture) {
			b.deliver(b.refund("k", card))
			b.deliver(b.cancel("cancel"), "")
			b.Sim.FailNext(1, "GET", "/v1/refunds", stripesim.ServerError(stripesim.WorkNone))
			b.Sim.FailNext(1, "GET", "/v1/events", stripesim.BadGateway())
			if got := b.want(); got.Stamps != 2 {
				b.t.Errorf("got %+v", got)
			}
		},
		"an outage gives no report": func(b *fixture) {
			b.Sim.FailNext(100, "GET", "/v1/events", stripesim.BadGateway())
			if report, err := Run(b.t.Context(), b.Config); err == nil {
				b.t.Errorf("got %+v", report)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newFixture(t))
		})
	}
}

func TestReport_StaysTextInASpreadsheetAndATerminal(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@x": "'@x", "  =1": "'  =1", "a;=1": "a;'=1", "\t=1": `\t=1`, "a,\"b\"\x1b[2J": `a,"b"\u001b[2J`,
	} {
		report := Report{Findings: []Finding{{Severity: Drift, Key: key}}, Totals: []Total{{"USD", 1, 2, 3, 0}}}
		var sheet, table bytes.Buffer
		if report.WriteCSV(&sheet) != nil || report.WriteTable(&table) != nil || strings.ContainsAny(table.String(), "\x1b\t") {
			t.Errorf("%q: %q", key, table.String())
		}
		rows, err := csv.NewReader(&sheet).ReadAll()
		if err != nil || len(rows) != 6 || rows[1][slices.Index(rows[0], "idempotency_key")] != want {
			t.Errorf("%q: got %q, %v", key, rows, err)
		}
	}
}

func TestPublish_KeepsTheCountAndAlertsOnce(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	var told atomic.Int64
	room := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte("not_at_stripe, on 10.00 USD of ch_none: Stripe has no such refund.")) {
			told.Add(1)
		}
	}))
	defer room.Close()
	client := b.Redis().Client()
	b.deliver("ch_none", "re_none")
	alerts := alert.New(alert.Config{Redis: client, Namespace: "{test}", URL: room.URL})
	publish := func(report Report) {
		if err := errors.Join(report.Publish(t.Context(), client, "{test}", alerts), alerts.Flush(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
	publish(b.want("drift not_at_stripe"))
	publish(b.want("drift not_at_stripe"))
	wide := b.Now
	b.Since = b.Clock.Now() // a narrower run, which must not clear it
	publish(b.want())
	if last, err := LastRun(t.Context(), client, "{test}"); err != nil || last.Drift != 1 || !last.At.Equal(wide) || told.Load() != 1 {
		t.Errorf("%+v, %v, told %d times", last, err, told.Load())
	}
}
