package faultsim

import (
	"context"
	"slices"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/watcher"
)

var (
	redisIncident = eventGroup("Restarts of Redis")

	restarted      = redisIncident("with all its data")
	rolledBack     = redisIncident("with older data")
	rolledBackCold = redisIncident("with older data, and every replica restarts")
	wiped          = redisIncident("empty")
	wipedCold      = redisIncident("empty, and every replica restarts")

	afterLoss = eventGroup("After a loss in Redis")

	lossReported = afterLoss("an alert said so")
	keyRestored  = afterLoss("an executed key was restored from its stamp")

	excuse = eventGroup(excusedGroup)

	excusedTakenBack      = excuse("keys with an answer that was lost, and later differed")
	excusedLostRefusal    = excuse("keys whose refusal was lost, and that then executed")
	excusedLostDoubt      = excuse("keys refused while a send that the ledger had forgotten was on its way")
	excusedUnknown        = excuse("keys unknown for a while after such a send had landed")
	excusedLimit          = excuse("days on which such sends took the refunds past the limit")
	excusedFollowUp       = excuse("keys restored from a stamp, with no follow-up")
	excusedSilentRollback = excuse("rollbacks with no alert, which lost no record of anything that had executed")
	excusedSilentWipe     = excuse("wipes with no alert, which no replica outlived")
)

// incident is what befalls Redis in one seed, if anything does.
type incident struct {
	kind    event
	savedAt time.Duration // the age to which a rollback goes back
	at      time.Duration
	outage  time.Duration
}

// chooseIncident goes by the seed itself, so that a small batch has each kind.
func chooseIncident(d random, seed uint64) incident {
	kinds := [10]event{restarted, 2: rolledBack, 4: rolledBackCold, 6: wiped, 8: wipedCold}
	// Most keys begin in the first three minutes.
	at := faultsBegin + oneOf(d, d.between(30*time.Second, 4*time.Minute), d.between(30*time.Second, 40*time.Minute))
	return incident{
		kind: kinds[seed%uint64(len(kinds))],
		at:   at, savedAt: at - d.between(at/50, at-faultsBegin), outage: d.between(100*time.Millisecond, 20*time.Second),
	}
}

func (i incident) rollsBack() bool   { return i.kind == rolledBack || i.kind == rolledBackCold }
func (i incident) wipes() bool       { return i.kind == wiped || i.kind == wipedCold }
func (i incident) losesWrites() bool { return i.rollsBack() || i.wipes() }

func (w *world) scheduleIncident() {
	if w.incident.rollsBack() {
		w.at(w.incident.savedAt, func() { w.must(w.store.admin([]any{"SAVE"})) })
	}
	if w.incident.kind != noFault {
		w.at(w.incident.at, w.restartRedis)
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Error(err)
	}
}

func (w *world) redisDown() (down bool) {
	w.locked(func() { down = time.Now().Before(w.downUntil) })
	return down
}

// restartRedis leaves Redis as a restart would: with another replication id, no
// scripts, and whatever data was on its disk.
func (w *world) restartRedis() {
	i, d := w.incident, w.random("restart")
	w.count("redis", i.kind)
	commands := [][]any{{"DEBUG", "CHANGE-REPL-ID"}, {"SCRIPT", "FLUSH"}}
	switch {
	case i.rollsBack():
		commands = append(commands, []any{"DEBUG", "RELOAD", "NOSAVE"})
	case i.wipes():
		commands = append(commands, []any{"FLUSHDB"})
	}
	before := w.records()
	w.must(w.store.admin(commands...))
	after := w.records()
	w.locked(func() {
		w.downUntil = time.Now().Add(i.outage)
		if i.losesWrites() {
			w.lostAt = time.Now()
		}
		for n, k := range w.keys {
			was, is := before[n], after[n]
			if was.State != is.State || !slices.Equal(was.Steps, is.Steps) {
				k.loss = keyLoss{was.State, is.State}
			}
			w.noteReceipt(k, was.ReceivedAt)
		}
	})

	for slot := range replicaCount {
		if i.kind == rolledBackCold || i.kind == wipedCold {
			w.kill(w.replicas[slot].Load(), d)
		}
		// For a while the turns come as often as they really do.
		first := w.age() + i.outage + d.between(time.Millisecond, watcher.Every)
		for turn := range time.Duration(4) {
			w.at(first+turn*watcher.Every, func() { w.replicas[slot].Load().askForTurn() })
		}
	}
}

// justAfter is an age at which Redis is back, and the watcher may not have caught up.
func (i incident) justAfter(d random) time.Duration {
	return i.at + i.outage + d.between(time.Millisecond, 3*time.Second)
}

// records reads every key's record, with no faults and in no time.
func (w *world) records() (records []idem.Record) {
	names := make([]string, len(w.keys))
	for i, k := range w.keys {
		names[i] = k.name
	}
	w.must(w.store.outside(func() (err error) {
		ledger := idem.NewLedger(idem.Config{Redis: w.store.client, Namespace: testNamespace})
		records, err = ledger.Lookup(context.Background(), names)
		return err
	}))
	return records
}

// keyLoss is the state of a record before and after Redis lost writes to it. It
// is zero if none were lost.
type keyLoss struct{ was, kept idem.State }

func (l keyLoss) any() bool     { return l.was != "" }
func (l keyLoss) record() bool  { return l.any() && l.kept == "" }
func (l keyLoss) refusal() bool { return l.was == idem.Refused && l.kept != idem.Refused }

// send reports whether the ledger forgot that a send may have left.
func (l keyLoss) send() bool {
	return l.any() && l.was != idem.Claimed && (l.kept == "" || l.kept == idem.Claimed)
}

// mayBeLost reports whether a can have been read from the ledger before the loss.
func (w *world) mayBeLost(a answer) bool { return a.call.began.Before(w.lostAt) }

// landedLate reports whether e came of a send that was on its way during the
// loss, and that the ledger forgot. No reading of Stripe could have found it.
func (w *world) landedLate(k *key, e effect) bool {
	return k.loss.send() && !e.created.Before(w.lostAt.Truncate(time.Second)) &&
		slices.ContainsFunc(k.sends, func(s write) bool { return s.call.began.Before(w.lostAt) })
}

// executedBeforeLoss reports whether the ledger forgot a send that had executed.
func (w *world) executedBeforeLoss(k *key) bool {
	return k.loss.send() && slices.ContainsFunc(k.effects, func(e effect) bool { return e.created.Before(w.lostAt.Truncate(time.Second)) })
}

// checkLossAlert wants an alert wherever there was something to notice: a stamp
// that a ledger in use has no send for, or a replica that knew the ledger before.
func (w *world) checkLossAlert() {
	outlived := slices.ContainsFunc(w.started[:replicaCount], func(r *replica) bool { return !r.dead() })
	switch {
	case w.lossAlerted:
		w.count("operator", lossReported)
	case !slices.ContainsFunc(w.keys, func(k *key) bool { return k.loss.any() }):
	case w.incident.rollsBack() && !slices.ContainsFunc(w.keys, w.executedBeforeLoss):
		w.count("operator", excusedSilentRollback)
	case w.incident.wipes() && !outlived:
		w.count("operator", excusedSilentWipe)
	default:
		w.violate("operator", lossUnreported, "Redis restarted %s", w.incident.kind.name)
	}
}
