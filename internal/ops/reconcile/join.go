package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/mapping"
)

// work is one refund or cancellation, as each of the three parties knows it.
type work struct {
	kind contract.Kind
	ref  string // the refund's id, or the subscription's; empty if only a key is known

	actions []inbox.Action
	record  idem.Record // of its key; the State is empty if there is none
	// effect is nil if Stripe has no such refund, or shows no stamp of this cancellation.
	effect *contract.Effect
	// For a cancellation with no stamp: the subscription is missing, or runs on.
	missing, running bool
}

// join gathers the work that any party knows of. A refund is one piece of
// work, and a subscription has one for each key that cancelled it.
type join struct {
	Config
	all   []*work
	byRef map[string][]*work
	// skipped is dispute actions, and those of other payment connections.
	skipped []inbox.Action

	actions, stamps, records int
}

func gather(ctx context.Context, cfg Config) (*join, error) {
	j := &join{Config: cfg, byRef: map[string][]*work{}}
	// Chargeless learns of an outcome last, so its events are read first: work done during the
	// run then cannot look like an action that Stripe lacks.
	actions, err := j.readActions(ctx)
	if err != nil {
		return nil, err
	}
	effects, err := stamps.Since(ctx, j.Stripe, j.Since, func(n int) { j.Progress("stamps at Stripe", n) })
	if err != nil {
		return nil, fmt.Errorf("reading Stripe: %w", err)
	}
	for page := range slices.Chunk(effects, stripeapi.PageSize) {
		if err := j.addEffects(ctx, page); err != nil {
			return nil, err
		}
	}
	if err := j.addRecords(ctx); err != nil {
		return nil, err
	}
	for _, a := range actions {
		if err := j.addAction(ctx, a); err != nil {
			return nil, err
		}
		j.actions++
		j.Progress("actions joined", j.actions)
	}
	for i, w := range j.all {
		if err := j.fetch(ctx, w); err != nil {
			return nil, err
		}
		j.Progress("refunds and cancellations compared", i+1)
	}
	return j, nil
}

// find returns the work with that ref and, if it is a cancellation, that key,
// and adds it if it is new.
func (j *join) find(kind contract.Kind, ref, key string) *work {
	for _, w := range j.byRef[ref] {
		if ref != "" && w.kind == kind && (kind == contract.KindRefund || key != "" && w.key() == key) {
			return w
		}
	}
	w := &work{kind: kind, ref: ref}
	j.all, j.byRef[ref] = append(j.all, w), append(j.byRef[ref], w)
	return w
}

func (w *work) key() string {
	if w.record.Key == "" && w.effect != nil {
		return w.effect.Key
	}
	return w.record.Key
}

func (j *join) readActions(ctx context.Context) (ours []inbox.Action, _ error) {
	unread, err := j.Inbox.Actions(ctx, j.Since, func(a inbox.Action) error {
		switch {
		case a.ExecutedAt.IsZero():
		case j.isOurs(a):
			ours = append(ours, a)
			j.Progress("actions from Chargeless", len(ours))
		default:
			j.skipped = append(j.skipped, a)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the events inbox: %w", err)
	}
	if unread > 0 {
		return nil, fmt.Errorf("%d events are not processed yet: let `serve` catch up, then run this again", unread)
	}
	slices.SortFunc(ours, func(a, b inbox.Action) int { return a.ExecutedAt.Compare(b.ExecutedAt) })
	return ours, nil
}

func (j *join) isOurs(a inbox.Action) bool {
	if kind := contract.Kind(a.Type); kind != contract.KindRefund && kind != contract.KindCancel {
		return false
	}
	if j.ConnectionID != "" {
		return strings.EqualFold(a.ConnectionID, j.ConnectionID)
	}
	return slices.ContainsFunc([]string{"ch_", "py_", "sub_"}, func(prefix string) bool { return strings.HasPrefix(a.ProviderID, prefix) })
}

// addEffects adds what Stripe holds, with the record of each stamp's key.
func (j *join) addEffects(ctx context.Context, effects []contract.Effect) error {
	keys := make([]string, len(effects))
	for i, e := range effects {
		keys[i] = e.Key
	}
	records, err := j.Machine.Ledger().Lookup(ctx, keys)
	if err != nil {
		return err
	}
	for i, e := range effects {
		j.addEffect(e, records[i])
	}
	return nil
}

func (j *join) addEffect(e contract.Effect, record idem.Record) {
	w := j.find(e.Request.Kind, e.Ref, e.Key)
	if w.effect == nil && e.Key != "" {
		j.stamps++
	}
	w.effect = &e
	if e.Key != "" {
		w.record = record
	}
}

// addRecords adds every open key, and those that have ended since Since having
// reached Stripe.
func (j *join) addRecords(ctx context.Context) error {
	stamped := map[string]bool{}
	for _, w := range j.all {
		stamped[w.key()] = true
	}
	for _, state := range idem.States() {
		from := j.Since
		if state.Open() {
			from = time.UnixMilli(0)
		}
		// Redis's clock may be ahead of this one.
		for record, err := range j.Machine.Ledger().Records(ctx, state, from, j.Now.AddDate(1, 0, 0)) {
			if err != nil {
				return err
			}
			if record.ProcessorRef != "" || state.Open() && !stamped[record.Key] {
				j.find(record.Request.Kind, record.ProcessorRef, record.Key).record = record
				j.records++
				j.Progress("records in the ledger", j.records)
			}
		}
	}
	return nil
}

func (j *join) addAction(ctx context.Context, a inbox.Action) (err error) {
	var w *work
	switch {
	case contract.Kind(a.Type) == contract.KindCancel:
		if w, err = j.cancellationFor(ctx, a); err != nil {
			return err
		}
	case a.ProviderOperationID == "":
		w = findUnmatched(j.all, a)
		if w != nil {
			break
		}
		fallthrough
	default:
		w = j.find(contract.KindRefund, a.ProviderOperationID, "")
	}
	w.actions = append(w.actions, a)
	return nil
}

// findUnmatched finds work that could be a's where no id says so, and that no other
// action has. Only work begun shortly before will do, or last month's
// cancellation would match today's.
func findUnmatched(among []*work, a inbox.Action) *work {
	for _, w := range among {
		asked, began := w.record.Request, w.record.ReceivedAt
		if w.record.State == "" && w.effect != nil {
			asked, began = w.effect.Request, w.effect.CreatedAt.UTC()
		}
		same := string(w.kind) == a.Type && asked.TargetRef == a.ProviderID && (a.Amount == nil || *a.Amount == asked.Amount)
		if same && w.ref != "" && len(w.actions) == 0 && a.ExecutedAt.Sub(began).Abs() <= inbox.ReportSpan {
			return w
		}
	}
	return nil
}

func (j *join) cancellationFor(ctx context.Context, a inbox.Action) (*work, error) {
	if w := findUnmatched(j.byRef[a.ProviderID], a); w != nil {
		return w, nil
	}
	s, err := stripeapi.Retrieve(ctx, j.Stripe, stripeapi.Subscription, a.ProviderID)
	if stripeapi.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading Stripe: %w", err)
	}
	if s != nil {
		if err := j.addRecordedStamps(ctx, mapping.CancelEffects(s)); err != nil {
			return nil, err
		}
	}
	w := findUnmatched(j.byRef[a.ProviderID], a)
	if w == nil {
		w = j.find(contract.KindCancel, a.ProviderID, "")
		w.missing, w.running = s == nil, s != nil && !mapping.Canceled(s)
	}
	return w, nil
}

// addRecordedStamps adds those of a subscription's stamps that the ledger has as
// cancellations of it. Any other may have been typed by the customer, copied
// with the metadata, or left by a key that expired long ago.
func (j *join) addRecordedStamps(ctx context.Context, effects []contract.Effect) error {
	for _, e := range effects {
		records, err := j.Machine.Ledger().Lookup(ctx, []string{e.Key})
		if err != nil {
			return err
		}
		if asked := records[0].Request; asked.Kind == contract.KindCancel && asked.TargetRef == e.Ref {
			j.addEffect(e, records[0])
		}
	}
	return nil
}

// fetch asks Stripe about work that the stamps did not show: it is older than
// Since, or has lost its stamp, or never happened.
func (j *join) fetch(ctx context.Context, w *work) (err error) {
	switch {
	case w.effect != nil || w.ref == "":
	case w.kind == contract.KindRefund:
		var e contract.Effect
		e, err = stamps.Refund(ctx, j.Stripe, w.ref)
		if err == nil {
			return j.addEffects(ctx, []contract.Effect{e})
		}
	case w.record.State != "":
		// Its stamp may have been overwritten since, and the customer may have resumed.
		_, err = stripeapi.Retrieve(ctx, j.Stripe, stripeapi.Subscription, w.ref)
		w.missing = err != nil
	}
	if stripeapi.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading Stripe: %w", err)
	}
	return nil
}
