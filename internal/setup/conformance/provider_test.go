package conformance_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"stripe-provider/contract"
)

const (
	secret = "srmps_check"
	token  = "bearer-of-the-test"
	email  = "ada@example.com"
	phone  = "+14155550123"
)

var now = time.Date(2026, 10, 15, 9, 0, 0, 0, time.UTC)

// provider is a correct server with one customer, charge and subscription,
// until it is given a fault or an edit.
type provider struct {
	capabilities contract.Capabilities
	pendingPolls int    // get_operation answers pending this often for each key
	fault        string // a rule of the contract to break, by the name used below
	edit         edit

	mu           sync.Mutex
	charge       contract.Transaction
	subscription contract.Subscription
	keys         map[string]*record
	reserved     int64 // refunded, or pending
	executed     int
	requests     []string
}

// edit rewrites the bodies of the answers to requests whose path holds path.
type edit struct{ path, pattern, replacement string }

type record struct {
	contract.Mutation
	refusal *contract.Error
	pending int
}

func newProvider() *provider {
	created := contract.TimeOf(now.AddDate(0, 0, -3))
	return &provider{
		capabilities: contract.Capabilities{PartialRefunds: true, CancelSubscription: true, CancelAtPeriodEnd: true, PaymentAttempts: true},
		keys:         map[string]*record{},
		charge: contract.Transaction{
			TransactionRef: "ch_1", CustomerRef: "cus_1", OrderRef: new("ord_1"), State: contract.StateSucceeded,
			Amount: contract.Money{AmountMinor: 4999, Currency: "USD"}, CreatedAt: created, Processor: "test",
			RefundRoute: contract.RouteProvider, CardLast4: new("4242"), Refunds: []contract.Refund{},
		},
		subscription: contract.Subscription{SubscriptionRef: "sub_1", CustomerRef: "cus_1", Phase: contract.PhaseActive, CreatedAt: created},
	}
}

func (p *provider) breaks(fault string) bool { return p.fault == fault }

func failure(code contract.Code) *contract.Error { return contract.Errorf(code, "No.") }

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	p.requests = append(p.requests, fmt.Sprintf("%s key=%s %s", r.URL.Path, r.Header.Get(contract.HeaderKey), body))

	var value any = failure(contract.CredentialsRejected)
	if p.authentic(r, body) {
		value = p.route(strings.Split(strings.TrimPrefix(r.URL.Path, "/v1/"), "/"), r.Header.Get(contract.HeaderKey), body)
	}
	answer, _ := json.Marshal(value)
	if p.edit.pattern != "" && strings.Contains(r.URL.Path, p.edit.path) {
		answer = regexp.MustCompile(p.edit.pattern).ReplaceAll(answer, []byte(p.edit.replacement))
	}
	if !p.breaks("plain text") {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
	}
	if e, ok := value.(*contract.Error); ok {
		w.WriteHeader(e.Code.Status())
	}
	_, _ = w.Write(answer)
}

func (p *provider) authentic(r *http.Request, body []byte) bool {
	signature, authorization := r.Header.Get(contract.HeaderSignature), r.Header.Get("Authorization")
	m := contract.Message{
		Timestamp: r.Header.Get(contract.HeaderTimestamp), Method: r.Method, Host: r.Host,
		Path: r.URL.EscapedPath(), IdempotencyKey: r.Header.Get(contract.HeaderKey), Body: body,
	}
	seconds, _ := strconv.ParseInt(m.Timestamp, 10, 64)
	clock, signed := now, time.Unix(seconds, 0)
	switch {
	case authorization != "Bearer "+token && !p.breaks("no bearer") && (!p.breaks("any bearer") || authorization == ""):
		return false
	case p.breaks("reckless"), p.breaks("optional signature") && signature == "",
		p.breaks("open refunds") && m.Path == "/v1/refunds",
		p.breaks("unsigned key") && m.IdempotencyKey != "":
		return true
	case p.breaks("old signature") && signed.Before(now), p.breaks("future signature") && signed.After(now):
		clock = signed
	case p.breaks("trimmed body"):
		m.Body = bytes.TrimSpace(body)
	case p.breaks("trimmed path"):
		m.Path = strings.TrimSuffix(m.Path, "x")
	}
	return m.Verify(signature, []string{secret}, clock) == nil
}

func (p *provider) route(path []string, key string, body []byte) any {
	switch joined := strings.Join(path, "/"); {
	case joined == "describe":
		return contract.Description{
			ContractVersion: "1.2", Capabilities: p.capabilities, Currencies: []string{"USD", "EUR"}, RefundsToOriginalPaymentMethod: true,
		}
	case joined == "customers/search":
		return p.search(body)
	case joined == "customers/cus_1":
		return p.customer()
	case joined == "customers/cus_1/transactions":
		return contract.Transactions{Transactions: []contract.Transaction{p.charge}, Subscriptions: []contract.Subscription{p.subscription}}
	case joined == "transactions/ch_1", path[0] == "transactions" && p.breaks("any charge"):
		return p.charge
	case joined == "subscriptions/sub_1":
		return p.subscription
	case joined == "payment-attempts/list":
		return p.attempts(body)
	case joined == "refunds":
		if p.breaks("float amounts") {
			body = bytes.Replace(body, []byte("100.0"), []byte("100"), 1)
		}
		if p.breaks("quoted amounts") {
			body = bytes.Replace(body, []byte(`"100"`), []byte("100"), 1)
		}
		request, err := contract.ParseRefund(body)
		return p.mutate(key, request, err)
	case len(path) == 3 && path[2] == "cancel":
		request, err := contract.ParseCancel(path[1], body)
		return p.mutate(key, request, err)
	case path[0] == "operations":
		return p.operation(path[1])
	case len(path) == 1 && p.breaks("catch-all"):
		return "hello"
	}
	return failure(contract.NotFound)
}

func (p *provider) customer() contract.Customer {
	return contract.Customer{
		CustomerRef: "cus_1", Emails: []string{email}, Phones: []string{phone}, AccountStatus: contract.AccountActive,
		AccountCreatedAt: p.charge.CreatedAt, PriorRefunds: p.charge.Refunds, PriorChargebacks: []contract.Chargeback{},
	}
}

func (p *provider) search(body []byte) any {
	q, err := contract.ParseCustomerQuery(body)
	if err != nil && !p.breaks("empty query") {
		return err
	}
	if !p.breaks("exact email") {
		q.Email = strings.ToLower(q.Email)
	}
	some, every := false, true
	for _, pair := range [][2]string{
		{q.Email, email}, {q.Phone, phone}, {q.CustomerRef, "cus_1"},
		{q.TransactionRef, "ch_1"}, {q.OrderRef, "ord_1"}, {q.CardLast4, "4242"},
	} {
		if pair[0] != "" {
			fits := pair[0] == pair[1] && !p.breaks("blind to "+pair[1])
			some, every = some || fits, every && fits
		}
	}
	switch {
	case every, some && p.breaks("any identifier"):
		return contract.Candidates{Candidates: []contract.Candidate{{CustomerRef: "cus_1"}}}
	case p.breaks("nobody is 404"):
		return failure(contract.NotFound)
	}
	return contract.Candidates{Candidates: []contract.Candidate{}}
}

func (p *provider) attempts(body []byte) any {
	q, err := contract.ParseAttemptsQuery(body)
	at := func(ref string) contract.PaymentAttempt {
		return contract.PaymentAttempt{AttemptRef: ref, UpdatedAt: p.charge.CreatedAt}
	}
	switch {
	case err != nil:
		return err
	case p.breaks("no limit"):
		return contract.PaymentAttempts{Attempts: []contract.PaymentAttempt{at("a"), at("b"), at("c")}}
	case q.Cursor == "":
		return contract.PaymentAttempts{Attempts: []contract.PaymentAttempt{at("a"), at("b")}, NextCursor: new("b"), HasMore: true}
	case q.Cursor == "b", p.breaks("any cursor"):
		return contract.PaymentAttempts{Attempts: []contract.PaymentAttempt{at("c")}}
	}
	return failure(contract.InvalidRequest)
}

func (p *provider) mutate(key string, r contract.MutationRequest, err error) any {
	kind := string(r.Kind)
	switch {
	case p.breaks("reckless"):
		r.DryRun = r.DryRun && key == "" && err == nil
	case p.breaks("lookup first") && !strings.HasSuffix(r.TargetRef, "_1"):
		return failure(contract.NotFound)
	case err != nil:
		return err
	case r.DryRun && key != "" && !p.breaks("keyed dry run"), !r.DryRun && key == "" && !p.breaks("keyless "+kind):
		return failure(contract.InvalidRequest)
	}
	if rec, seen := p.keys[key]; seen && !r.DryRun {
		return p.replay(key, rec, r.Mutation)
	}
	if r.TargetRef != "ch_1" && r.TargetRef != "sub_1" {
		return failure(contract.NotFound)
	}
	rec := &record{Mutation: r.Mutation, refusal: p.refusal(r), pending: p.pendingPolls}
	if !r.DryRun && !p.breaks("forgets "+kind) && (rec.refusal == nil || !p.breaks("forgets refusals")) {
		p.keys[key] = rec
	}
	if rec.refusal != nil {
		return rec.refusal
	}
	if !r.DryRun || p.breaks("wet "+kind) {
		p.executed++
		p.reserved += r.Amount.AmountMinor
		if rec.pending == 0 || p.breaks("lists pending") {
			p.takeEffect(key, rec)
		}
	}
	if r.DryRun {
		return rec.result(nil)
	}
	return rec.result(&key)
}

func (p *provider) replay(key string, rec *record, m contract.Mutation) any {
	switch {
	case m != rec.Mutation && !p.breaks("no conflict in "+string(m.Kind)), p.breaks("replay conflicts"):
		return failure(contract.IdempotencyConflict)
	case rec.refusal != nil:
		return rec.refusal
	case p.breaks("replay executes"):
		p.takeEffect(key, rec)
	}
	return rec.result(&key)
}

func (p *provider) refusal(r contract.MutationRequest) *contract.Error {
	left := p.charge.Amount.AmountMinor - p.reserved
	if p.breaks("forgets earlier refunds") {
		left = p.charge.Amount.AmountMinor
	}
	switch {
	case p.breaks("hold"):
		return failure(contract.MerchantHold)
	case r.Kind == contract.KindCancel:
		if (p.subscription.CancelAtPeriodEnd || p.subscription.Phase == contract.PhaseCanceled) && !p.breaks("cancels twice") {
			return failure(contract.AlreadyCanceled)
		}
	case r.Amount.Currency != "USD" && !p.breaks("any currency"):
		return failure(contract.CurrencyMismatch)
	case left == 0:
		return failure(contract.AlreadyRefunded)
	case r.Amount.AmountMinor > left && (!r.DryRun || !p.breaks("shallow dry run")):
		return failure(contract.AmountExceedsRefundable)
	}
	return nil
}

func (p *provider) takeEffect(key string, rec *record) {
	switch {
	case p.breaks("no effect"):
	case rec.Kind == contract.KindRefund:
		refund := contract.Refund{At: contract.TimeOf(now), Amount: rec.Amount}
		if key != "" {
			refund.IdempotencyKey = &key
		}
		p.charge.Refunds = append(p.charge.Refunds, refund)
	case rec.AtPeriodEnd && !p.breaks("cancels at once"):
		p.subscription.CancelAtPeriodEnd = true
	default:
		p.subscription.Phase = contract.PhaseCanceled
	}
}

func (rec *record) status() contract.Status {
	if rec.pending > 0 {
		return contract.StatusPending
	}
	return contract.StatusSucceeded
}

func (rec *record) result(key *string) contract.Result {
	status := rec.status()
	if key == nil {
		status = contract.StatusWouldSucceed
	}
	if rec.Kind == contract.KindCancel {
		return contract.CancelResult{IdempotencyKey: key, Status: status, SubscriptionRef: rec.TargetRef, AtPeriodEnd: rec.AtPeriodEnd}
	}
	result := contract.RefundResult{IdempotencyKey: key, Status: status, TransactionRef: rec.TargetRef, Amount: rec.Amount}
	if status == contract.StatusSucceeded {
		result.RefundRef = new("re_1")
	}
	return result
}

func (p *provider) operation(key string) any {
	rec, seen := p.keys[key]
	switch {
	case !seen && p.breaks("unknown is 404"):
		return failure(contract.NotFound)
	case !seen, p.breaks("no operations"):
		return contract.Operation{IdempotencyKey: key, Status: contract.StatusUnknown}
	}
	o := contract.Operation{IdempotencyKey: key, Operation: rec.Kind, TargetRef: rec.TargetRef, UpdatedAt: contract.TimeOf(now)}
	if rec.refusal != nil {
		o.Status, o.Refusal = contract.StatusFailed, &contract.Refusal{Code: rec.refusal.Code, Message: rec.refusal.Message}
		return o
	}
	o.Status, o.Result = rec.status(), rec.result(&key)
	if rec.pending > 0 {
		rec.pending--
		if rec.pending == 0 {
			p.takeEffect(key, rec)
		}
	}
	return o
}
