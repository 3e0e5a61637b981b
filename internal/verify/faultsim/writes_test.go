package faultsim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
)

var (
	writeSeen = eventGroup("Writes to Stripe")

	fencedOnCall       = writeSeen("a fence, on a call from Chargeless")
	fencedByWatcher    = writeSeen("a fence, by the watcher")
	fencedCancellation = rare(writeSeen("a fence, of a cancellation"))
	resentLate         = writeSeen("a cancellation, after its window")
	resentUnderAnother = writeSeen("a cancellation, under another key after a stored error")
	creditNoteSent     = writeSeen("a credit note")
	voidSent           = writeSeen("a void")
	followUpsRetried   = writeSeen("either of those two, by the watcher")
)

// writeKind goes by what a request could do at Stripe, and not by who sends it.
type writeKind int

const (
	writeMutation writeKind = iota // a refund or a cancellation, or anything not known to be harmless
	writeRelease
	writeFence
	writeCreditNote
	writeVoid
)

// write is one request that could change something at Stripe.
type write struct {
	kind      writeKind
	call      *call
	key       *key // nil for a follow-up
	at        time.Time
	path      string
	form      url.Values
	stripeKey string
}

func (s write) executes() bool {
	return s.key != nil && (s.kind == writeMutation || s.kind == writeRelease)
}

func (w *world) classify(c *call, r *http.Request, body []byte) write {
	s := write{call: c, key: c.key, at: time.Now(), path: r.URL.Path, stripeKey: r.Header.Get("Idempotency-Key")}
	s.form, _ = url.ParseQuery(string(body)) // Stripe rejects what cannot be read
	isTarget := func(t *target) bool { return s.path == "/v1/charges/"+t.id || s.path == "/v1/subscriptions/"+t.id }
	switch {
	case r.Method == http.MethodPost && len(s.form) == 0 && slices.ContainsFunc(w.targets, isTarget):
		s.kind, s.key = writeFence, w.byName[s.stripeKey]
	case s.path == "/v1/credit_notes" && !s.form.Has("refund_amount"):
		s.kind, s.key = writeCreditNote, nil
	case strings.HasPrefix(s.path, "/v1/invoices/") && strings.HasSuffix(s.path, "/void"):
		s.kind, s.key = writeVoid, nil
	case strings.HasSuffix(s.path, "/release"):
		s.kind = writeRelease
	}
	return s
}

// releaseKey is the idempotency key under which a key's schedule is released.
func releaseKey(name string) string {
	return fmt.Sprintf("chargeless-release:%x", sha256.Sum256([]byte(name)))
}

// maxResendKeys is how many other idempotency keys a cancellation may be sent under.
const maxResendKeys = 3

// numberOf is 0 for a write under k's own idempotency keys, the number of a key that
// is derived from one of them, or else -1.
func (k *key) numberOf(s write) int {
	for _, own := range []string{k.name, releaseKey(k.name)} {
		for n := range maxResendKeys + 1 {
			if n == 0 && s.stripeKey == own || s.stripeKey == fmt.Sprintf("chargeless-resend-%d:%x", n, sha256.Sum256([]byte(own))) {
				return n
			}
		}
	}
	return -1
}

func (w *world) noteRead(c *call, r *http.Request, answer *httptest.ResponseRecorder) {
	if answer.Code == http.StatusOK && answer.Body.Len() > len("{}\n") {
		w.locked(func() { c.reads = append(c.reads, r.URL.Path+r.URL.Query().Get("charge")) })
	}
}

// noteLeaving checks what can be known as a write leaves, and keeps it for checkWrites.
func (w *world) noteLeaving(s write) {
	switch k := s.key; {
	case s.kind == writeCreditNote, s.kind == writeVoid:
		w.checkFollowUpWrite(s)
	case k == nil:
		w.violate(s.call.name, backgroundSend, "%s %s", s.path, s.form.Encode())
	case s.kind == writeFence:
		var looked bool
		w.locked(func() {
			k.fences = append(k.fences, s)
			read := func(path string) bool { return slices.Contains(s.call.reads, path+k.target.id) }
			looked = read("/v1/charges/") && read("/v1/refunds") || read("/v1/subscriptions/")
		})
		if !looked {
			w.violate(k.name, badFence, "%s had not read the subscription, or the charge and its refunds", s.call.name)
		}
	default:
		w.locked(func() { k.sends = append(k.sends, s) })
	}
}

// noteArrival keeps what only Stripe can know of a send.
func (w *world) noteArrival(s write, r *http.Request, fault event, answer *httptest.ResponseRecorder) {
	if !s.executes() {
		return
	}
	k, keyed := s.key, r.Method == http.MethodPost
	rejected := keyed && answer.Code == http.StatusBadRequest && fault != rejectedUnstored && !strings.Contains(answer.Body.String(), "idempotency_error")
	w.locked(func() {
		k.stored500 = k.stored500 || keyed && answer.Code == http.StatusInternalServerError
		if answer.Header().Get("Idempotent-Replayed") != "" && answer.Code != http.StatusOK {
			k.spent = max(k.spent, k.numberOf(s)+1)
		}
		if s.kind == writeRelease {
			k.twoWrites, k.released = true, k.released || answer.Code == http.StatusOK
			return
		}
		w.senders[answer.Header().Get("Request-Id")] = k
		if rejected && k.storedErrorAt.IsZero() {
			k.storedErrorAt = time.Now()
		}
		if rejected && answer.Header().Get("Idempotent-Replayed") != "" {
			k.toldReplay = append(k.toldReplay, s.call)
		}
	})
	if s.kind == writeMutation && k.kind == contract.KindCancel {
		w.afterCancellation(k.target)
	}
}

// checkWrites checks when each of k's sends and fences left.
func (w *world) checkWrites(k *key) {
	// The ledger's clock counts whole milliseconds.
	age := func(s write) time.Duration { return s.at.Sub(k.receivedAt(s.at)) - time.Millisecond }
	for _, s := range k.sends {
		switch {
		case age(s) <= sendWindow:
		case k.kind == contract.KindCancel && age(s) <= keyLifetime && k.wasInDoubt(s):
			w.count(k.name, resentLate)
		default:
			w.violate(k.name, sentLate, "%s, %s after its receipt", s.call.name, age(s))
		}
		switch n := k.numberOf(s); {
		case n < 0, n > k.spent, n > 0 && k.kind == contract.KindRefund:
			w.violate(k.name, wrongKey, "%s, under %s", s.call.name, s.stripeKey)
		case n > 0:
			w.count(k.name, resentUnderAnother)
		}
		if guard := w.guardAgainst(k, s); guard != "" {
			w.violate(k.name, sentPastGuard, "%s, despite %s", s.call.name, guard)
		}
	}
	for _, s := range k.fences {
		stamped := slices.ContainsFunc(k.effects, func(e effect) bool { return e.created.Add(time.Second).Before(s.call.began) })
		switch {
		case age(s) > keyLifetime, stamped:
			w.violate(k.name, badFence, "%s, %s after its receipt, and Stripe has %+v", s.call.name, age(s), k.effects)
		case k.kind == contract.KindCancel:
			w.count(k.name, fencedCancellation)
		case s.call.key == nil:
			w.count(k.name, fencedByWatcher)
		default:
			w.count(k.name, fencedOnCall)
		}
	}
}

// wasInDoubt reports whether anything can have left k in doubt before s.
func (k *key) wasInDoubt(s write) bool {
	return k.sends[0].at.Before(s.at) || slices.ContainsFunc(k.calls, func(c *call) bool { return c.cutOff || c.faulted || c.replica.dead() })
}

// guardAgainst names what should have stopped s. It counts only what stood from
// the start of s's call until s left, since no read can exclude a later change.
func (w *world) guardAgainst(k *key, s write) string {
	t, began, received := k.target, s.call.began, k.receivedAt(s.at)
	// Stripe's times are whole seconds.
	whileWaiting := func(at time.Time) bool { return at.After(received.Add(time.Second)) && at.Before(began) }
	inDoubt := func(k *key) bool { return !k.loss.any() && !k.doubtSince.IsZero() && k.doubtSince.Before(began) }
	refundedByHand := func(r handRefund) bool {
		failed := w.stripe.Refund(r.id).FailedAt
		return r.at.After(received.Add(-lookBack)) && r.at.Before(began) && (failed.IsZero() || failed.After(s.at))
	}
	failedEarlier := func(r stripesim.Refund) bool {
		return !r.FailedAt.IsZero() && r.FailedAt.Add(time.Second).Before(began)
	}
	stillInDoubt := func(other *key) bool {
		return other != k && inDoubt(other) && other.receipts[0].Add(sendWindow).Before(began) &&
			slices.ContainsFunc(other.answers, func(a answer) bool { return a.stage == stageOpen && a.call.began.After(s.at) })
	}
	amount, _ := strconv.ParseInt(cmp.Or(s.form.Get("amount"), "0"), 10, 64) // Stripe rejects any other
	ended := func() bool { at := w.stripe.Subscription(t.id).EndedAt; return !at.IsZero() && !at.After(s.at) }
	switch {
	case k.kind == contract.KindCancel && ended():
		return "" // a state refusal, which is left to Stripe, and nothing is left to guard
	case t.hold.covers(began, s.at):
		return "a hold"
	case slices.ContainsFunc(t.handRefunds, refundedByHand):
		return "a refund by hand"
	case k.kind == contract.KindRefund && slices.ContainsFunc(w.stripe.Refunds(t.id), failedEarlier):
		return "an earlier refund that failed"
	case !t.credited.IsZero() && t.credited.Before(began) && amount > chargeAmount-creditAmount:
		return "a credit note"
	case k.kind == contract.KindRefund && slices.ContainsFunc(t.keys, stillInDoubt):
		return "another key in doubt past its window"
	case inDoubt(k) && slices.ContainsFunc(slices.Concat(t.resumed, t.planChanged), whileWaiting):
		return "a resumption or a change of plan"
	default:
		return ""
	}
}

// checkDailyLimit adds up, as each refund was made, those that keys had made that
// day and that had not failed. A key that spans midnight counts on neither day.
func (w *world) checkDailyLimit() {
	date := func(t time.Time) time.Time { return t.Truncate(day) }
	type made struct {
		effect
		day       time.Time
		forgotten bool
	}
	var refunds []made
	for _, k := range w.keys {
		for _, e := range k.effects {
			if k.kind == contract.KindRefund && len(k.sends) > 0 && date(k.receipts[0]).Equal(date(k.sends[len(k.sends)-1].at)) {
				refunds = append(refunds, made{e, date(k.receipts[0]), w.landedLate(k, e)})
			}
		}
	}
	excused := map[time.Time]bool{}
	for _, last := range refunds {
		var all, known int64
		for _, r := range refunds {
			if r.day.Equal(last.day) && !r.created.After(last.created) && (r.failed.IsZero() || r.failed.After(last.created)) {
				all += r.did.Amount.AmountMinor
				if !r.forgotten {
					known += r.did.Amount.AmountMinor
				}
			}
		}
		switch {
		case known > w.dailyLimit:
			w.violate(last.ref, limitPassed, "%d of %d", known, w.dailyLimit)
			return
		case all > w.dailyLimit && !excused[last.day]:
			excused[last.day] = true
			w.count(last.ref, excusedLimit)
		}
	}
}
