package idem

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"stripe-provider/contract"
)

// pollBudget is how long an answer waits for news before it reports what is
// stored. Chargeless gives get_operation 5 s.
const pollBudget = 3 * time.Second

var (
	errConflict   = &contract.Error{Code: contract.IdempotencyConflict, Message: "This key was used before with other parameters."}
	errBug        = errors.New("the attempt met a bug")
	errInProgress = &contract.Error{Code: contract.InProgress, Message: "Another request with this key is still running."}
)

// Machine carries out mutations. A *contract.Error from it is the answer to
// give; any other error leaves the outcome open.
type Machine struct {
	ledger    *Ledger
	processor Processor
	detached  sync.WaitGroup
	line      line

	apiKey            string       // a digest
	wrongAccountUntil atomic.Int64 // Unix milliseconds
}

// NewMachine returns a Machine that keeps ledger and acts on processor. It fails
// with ErrWrongAccount rather than store what was read from another account.
func NewMachine(ledger *Ledger, processor Processor) *Machine {
	return &Machine{ledger: ledger, processor: processor, apiKey: processor.APIKeyDigest()}
}

// Ledger returns the ledger that m keeps.
func (m *Machine) Ledger() *Ledger { return m.ledger }

// Wait drops the keys that wait for their turn, which the next poll takes up again, and
// returns once the attempts that outlived their requests have ended. Call it after the
// last request has.
func (m *Machine) Wait() {
	m.line.drop()
	m.detached.Wait()
}

// Execute runs request under key, or replays what key has done. It goes on
// when ctx ends. The externalTicket is the helpdesk's id, and may be empty.
func (m *Machine) Execute(ctx context.Context, key string, request contract.Mutation, externalTicket string) (contract.Result, error) {
	a, cancel := m.newAttempt(ctx)
	defer cancel()

	a.record = newRecord(key, request, externalTicket)
	a.record.sendWindow = m.ledger.cfg.SendWindow
	// A key that is turned away is claimed all the same, so that it is pending and not unknown.
	claim, lease := a.record.moved(Claimed, m.ledger.Now(), NoteReceived, ""), time.Duration(0)
	release, busy := m.processor.Admit(ctx, request.Kind, false)
	if busy == nil {
		defer release()
		lease = leaseTerm
	}
	err := a.put(claim, write{lease: lease})
	if errors.Is(err, errStale) && a.record.binds(request) {
		if a.record.State == Pending {
			return m.refresh(a.writes, a.record).answer()
		}
		if busy == nil {
			err = a.takeLease()
		} else if !a.record.Leased() {
			err = nil
		}
	}
	if err = cmp.Or(err, busy); err == nil {
		err = a.alertIfStuck(a.run())
		_ = m.followUp(a.calls, a.record) // the watcher tries again
	}

	switch r := a.record; {
	case r.State == "":
		return nil, err
	case !r.binds(request):
		return nil, errConflict
	case !r.State.runnable(), r.awaitsApproval:
		return r.answer()
	case errors.Is(err, errStale) && r.Leased():
		return nil, errInProgress
	default:
		return nil, err
	}
}

var externalTicketID = regexp.MustCompile(`^[\w#.:/-]{1,128}$`)

// newRecord leaves out a ticket that does not look like an id.
func newRecord(key string, request contract.Mutation, externalTicket string) Record {
	return Record{Key: key, Request: request, ExternalTicket: externalTicketID.FindString(externalTicket)}
}

// takeLease fails with errStale if there is no work, or someone else has it.
func (a *attempt) takeLease() error {
	if !a.record.State.runnable() || a.record.Leased() {
		return errStale
	}
	a.retry = true
	return a.put(a.record, write{lease: leaseTerm})
}

// DryRun makes every check that Execute would, and changes nothing.
func (m *Machine) DryRun(ctx context.Context, request contract.Mutation) (contract.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptBudget)
	defer cancel()
	c, err := m.readControl(ctx)
	if err != nil {
		return nil, err
	}
	release, err := m.processor.Admit(ctx, request.Kind, false)
	if err != nil {
		return nil, err
	}
	defer release()
	found, err := m.precheck(ctx, Record{Request: request, ReceivedAt: m.ledger.Now()}, false, true)
	if err != nil {
		return nil, err
	}
	if found.Refusal != nil {
		return nil, refusalError(*found.Refusal)
	}
	if err := m.wouldSend(ctx, c, request); err != nil {
		return nil, err
	}
	return resultOf(request, nil, contract.StatusWouldSucceed, "", 0), nil
}

// Reject returns the answer to a body that could not be read. Where the body
// names a target it stores the 400, so that get_operation does not invite a resend.
func (m *Machine) Reject(ctx context.Context, key string, request contract.Mutation, externalTicket string, invalid *contract.Error) error {
	r, err := m.getComplete(ctx, key)
	if errors.Is(err, ErrRebuilding) {
		return invalid // unstored, since the key may have executed
	}
	if err == nil && r.State == "" {
		if request.TargetRef == "" {
			return invalid
		}
		next := newRecord(key, contract.Mutation{Kind: request.Kind, TargetRef: request.TargetRef}, externalTicket)
		next = next.refused(contract.Refusal{Code: contract.UnreadableRequest, Message: invalid.Message}, m.ledger.Now(), "")
		r, err = m.putIfUnchanged(ctx, r, next, write{})
	}
	switch {
	case err != nil && !errors.Is(err, errStale):
		return err
	case r.unreadableRequest():
		return refusalError(*r.Refusal)
	default:
		return errConflict
	}
}

// Operation answers get_operation. Chargeless never resends a key that we
// hold, so this is also what finishes an interrupted one.
func (m *Machine) Operation(ctx context.Context, key string) (contract.Operation, error) {
	r, err := m.getComplete(ctx, key, "remember_unknown", contract.PollingPeriod.Milliseconds())
	switch {
	case err != nil:
		return contract.Operation{}, err
	case r.State == "":
		return contract.Operation{IdempotencyKey: key, Status: contract.StatusUnknown}, nil
	case r.State.runnable() && !r.Leased():
		r = m.resume(ctx, r)
	case r.State == Pending, r.State == Succeeded && r.Request.Kind == contract.KindRefund && m.hasRoom(ctx):
		r = m.refresh(ctx, r)
	}
	return r.operation(), nil
}

// hasRoom is asked before a refund that has succeeded is read again. Under overload every
// key is polled, and those reads would take a quarter of the calls from refunds that wait.
func (m *Machine) hasRoom(ctx context.Context) bool {
	release, busy := m.processor.Admit(ctx, contract.KindRefund, false)
	if busy == nil {
		release()
	}
	return busy == nil
}

// resume starts an attempt, and returns the record that it leaves, or r if that
// takes too long. Without room for an attempt, the key waits for its turn.
func (m *Machine) resume(ctx context.Context, r Record) Record {
	release, busy := m.processor.Admit(ctx, r.Request.Kind, false)
	if busy != nil {
		m.awaitTurn(ctx, r)
		return r
	}
	done := m.takeUp(ctx, r, release)
	select {
	case after := <-done:
		if after.State != "" {
			return after
		}
	case <-time.After(pollBudget):
	case <-ctx.Done():
	}
	return r
}

// takeUp starts an admitted attempt with its full budget. The record that it leaves comes on done.
func (m *Machine) takeUp(ctx context.Context, r Record, release func()) (done chan Record) {
	done = make(chan Record, 1)
	m.detached.Go(func() {
		defer release()
		a, cancel := m.newAttempt(ctx)
		defer cancel()
		defer func() {
			// No request is left to catch a bug, which would end every other attempt.
			if recover() != nil {
				_ = a.releaseInState(a.record.State, errBug, "")
			}
			done <- a.record
		}()
		a.record = r
		if a.takeLease() == nil {
			_ = a.alertIfStuck(a.run()) // its cause is in the record's steps
		}
	})
	return done
}

// refresh returns r with any news of its refund, or as it is if that fails.
func (m *Machine) refresh(ctx context.Context, r Record) Record {
	fetch, cancel := context.WithTimeout(ctx, pollBudget)
	defer cancel()
	e, err := m.processor.Refund(fetch, r.ProcessorRef)
	if err != nil {
		return r
	}
	after, err := m.observe(ctx, r, e, "")
	if err != nil {
		return r
	}
	return after
}
