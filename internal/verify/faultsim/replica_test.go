package faultsim

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// replica is one life of one process.
type replica struct {
	slot    int
	adapter *stripeadapter.Adapter
	watcher *watcher.Watcher
	ledger  *idem.Ledger
	life    context.Context
	end     context.CancelFunc
	turnDue chan struct{}
}

func (r *replica) dead() bool { return r.life.Err() != nil }

func (w *world) start(slot int) *replica {
	r := &replica{slot: slot, turnDue: make(chan struct{}, 1)}
	r.life, r.end = context.WithCancel(w.t.Context())
	cfg := idem.Config{
		Redis: w.store.client, Namespace: testNamespace, SendWindow: sendWindow, Retention: 90 * day, Now: time.Now,
		Notify:     func(change idem.Change, record idem.Record) { w.notified(r, change, record) },
		OnIncident: func(incident idem.Incident) { w.alerted(r, incident) },
	}
	if w.dailyLimit > 0 {
		cfg.DailyLimits = map[string]int64{"USD": w.dailyLimit}
	}
	r.ledger = idem.NewLedger(cfg)
	account, log := stripeadapter.NewAccount(stripeadapter.AccountConfig{
		APIKey: "sk_test_simulated", BaseURL: "http://stripe.invalid", RateLimit: w.rateLimit,
		Mapping: mapping.Options{ReleaseSchedules: true, CreditNotes: true, OpenInvoices: mapping.VoidOpenInvoices},
	}), slog.New(slog.DiscardHandler)
	account.Client().SetNetwork(network{w})
	r.adapter = stripeadapter.New(stripeadapter.Config{
		Account: account, Ledger: r.ledger, Log: log, Now: time.Now,
		SigningSecrets: []string{testSecret}, StripeWebhookSecrets: []string{webhookSecret},
	})
	r.watcher = watcher.New(watcher.Config{Machine: r.adapter.Machine(), Stripe: account.Client(), Log: log, Now: time.Now})
	w.locked(func() { w.started = append(w.started, r) })
	w.replicas[slot].Store(r)
	w.watchers.Go(func() { w.watch(r) })
	return r
}

// kill ends a replica, and starts another soon. Its goroutines go on, but nothing
// more that they do reaches Redis, Stripe, Chargeless or the operator.
func (w *world) kill(r *replica, d random) {
	if !r.dead() {
		r.end()
		w.at(w.age()+d.between(time.Second, 20*time.Second), func() { w.start(r.slot).askForTurn() })
	}
}

// pause freezes a worker past its lease, and at times past the send window.
func (w *world) pause(d random) { time.Sleep(d.between(leaseTerm, 20*time.Minute)) }

func (w *world) notified(from *replica, change idem.Change, r idem.Record) {
	k := w.byName[r.Key]
	if k == nil {
		w.violate(r.Key, forgedRecord, "it is %s", r.State)
		return
	}
	w.locked(func() {
		w.noteReceipt(k, r.ReceivedAt)
		k.alerts[change] = k.alerts[change] || !from.dead()
	})
	w.tracef(r.Key, "is stored as %s (change %d)", r.State, change)
}

func (w *world) alerted(from *replica, incident idem.Incident) {
	if from.dead() {
		return
	}
	var lost bool
	w.locked(func() { lost, w.lossAlerted = !w.lostAt.IsZero(), true })
	w.tracef("operator", "is told of incident %d", incident)
	if !lost || incident == idem.WrongAccount {
		w.violate("operator", falseAlert, "incident %d at %s", incident, w.age())
	}
}

// call is one request to a replica, or one turn of its watcher. It travels
// in the context to every call that is made on its behalf.
type call struct {
	world   *world
	name    string
	replica *replica
	key     *key // nil unless it is a mutation or a poll
	poll    bool

	began, lastActed time.Time
	reads            []string // the objects, and the lists of refunds, that Stripe has shown it
	faulted          bool     // by any fault
	cutOff           bool     // from the ledger, so that what it learned may be unrecorded
}

type callContextKey struct{}

// newCall picks a replica as a load balancer would, which may be a dead one.
func (w *world) newCall(name string) *call {
	return w.newCallOn(w.replicas[w.random(name, "replica").IntN(replicaCount)].Load(), name)
}

func (w *world) newCallOn(r *replica, name string) *call {
	return &call{world: w, name: name, replica: r, began: time.Now(), lastActed: time.Now()}
}

func (c *call) context() context.Context {
	return context.WithValue(c.world.t.Context(), callContextKey{}, c)
}

func (c *call) acted() { c.world.locked(func() { c.lastActed = time.Now() }) }

// scheduleTurns thins out the watcher's turns as the world ages. One every ten
// seconds for a day would be most of the work, and nearly all idle.
func (w *world) scheduleTurns() {
	d := w.random("watcher")
	for age := watcher.Every; age < lastChange; {
		age += d.between(age/4, age)
		slot := d.IntN(replicaCount)
		w.at(age, func() { w.replicas[slot].Load().askForTurn() })
	}
}

func (r *replica) askForTurn() {
	select {
	case r.turnDue <- struct{}{}:
	default:
	}
}

// watch is watcher.Run with turnDue for its timer.
func (w *world) watch(r *replica) {
	for !r.dead() {
		select {
		case <-r.life.Done():
			return
		case <-r.turnDue:
		case <-r.ledger.RebuildWanted():
		}
		w.takeTurn(r)
	}
}

func (w *world) takeTurn(r *replica) {
	for unfinished := true; unfinished; {
		c := w.newCallOn(r, fmt.Sprint("watcher ", r.slot))
		unfinished, _ = r.watcher.RunOnce(c.context()) // checked by what it leaves undone
	}
}
