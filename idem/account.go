package idem

import (
	"context"
	"errors"
	"time"

	"stripe-provider/contract"
)

// ErrWrongAccount means that the ledger was built from another account than the
// one that the API key opens. Nothing is sent, and no key is answered.
var ErrWrongAccount = errors.New("the refunds and cancellations in the ledger cannot be found with this API key, which must be another account's")

const (
	// samplesPerState allows for a few objects that have been deleted.
	samplesPerState = 3
	// wrongAccountFor keeps a wrong API key from being tried on every request.
	wrongAccountFor = time.Minute
)

// addAPIKey lets an API key use the ledger. One that has seen no sample may do
// so only if nothing has executed, and then starts the ledger afresh: whatever
// made it complete may have been reading another account.
var addAPIKey = ledgerScript(`
local mark = 'api_key:' .. arg.digest
if arg.saw_sample ~= '1' and not marked(mark) then
  if redis.call('ZCARD', KEYS[2]) > 0 then return {'stale'} end
  for i = 3, #KEYS do
    if redis.call('ZCOUNT', KEYS[i], digits(now - tonumber(arg.retention)), '+inf') > 0 then return {'stale'} end
  end
  for _, name in ipairs(redis.call('HKEYS', control)) do
    if string.match(name, '^api_key:') then redis.call('HDEL', control, name) end
  end
  redis.call('HDEL', control, 'complete', 'complete_on', 'total_on', 'progress', 'watcher', 'watcher_until')
end
redis.call('HSET', control, mark, '1')
return {'ok'}`)

// CheckAccount fails with ErrWrongAccount if the API key does not open the
// account that the ledger was built from. It changes nothing.
func (m *Machine) CheckAccount(ctx context.Context) error {
	_, err := m.seesSample(ctx)
	return err
}

// OnWrongAccount reports whether m's last check of its API key failed with ErrWrongAccount.
func (m *Machine) OnWrongAccount() bool { return m.wrongAccountUntil.Load() != 0 }

// verifyAccount records that the API key opens the ledger's account, if it does.
func (m *Machine) verifyAccount(ctx context.Context) error {
	if m.ledger.Now().UnixMilli() < m.wrongAccountUntil.Load() {
		return ErrWrongAccount
	}
	seen, err := m.seesSample(ctx)
	if errors.Is(err, ErrWrongAccount) {
		m.wrongAccountUntil.Store(m.ledger.Now().Add(wrongAccountFor).UnixMilli())
		m.ledger.cfg.OnIncident(WrongAccount)
	}
	if err != nil {
		return err
	}
	m.wrongAccountUntil.Store(0)
	keys := []string{m.ledger.controlKey(), m.ledger.indexKey(Pending), m.ledger.indexKey(Succeeded), m.ledger.indexKey(Reversed)}
	_, err = m.ledger.run(ctx, addAPIKey, keys, "digest", m.apiKey, "saw_sample", seen, "retention", m.ledger.cfg.Retention.Milliseconds())
	return err
}

// seesSample reads what some of the newest keys executed on, until one is found.
// It is false with no error if the ledger knows of nothing that executed.
func (m *Machine) seesSample(ctx context.Context) (bool, error) {
	var outcome error
	for _, state := range []State{Succeeded, Pending, Reversed} {
		tried := 0
		for r, err := range m.ledger.Records(ctx, state, time.UnixMilli(0), m.ledger.farFuture()) {
			if errors.Is(err, ErrUnreadable) {
				continue
			}
			if err != nil {
				return false, err
			}
			if seen, err := m.sees(ctx, r); seen || err != nil {
				return seen, err
			}
			outcome, tried = ErrWrongAccount, tried+1
			if tried == samplesPerState {
				break
			}
		}
	}
	return false, outcome
}

func (m *Machine) sees(ctx context.Context, r Record) (bool, error) {
	switch r.Request.Kind {
	case contract.KindRefund:
		_, err := m.processor.Refund(ctx, r.ProcessorRef)
		if e, ok := errors.AsType[*contract.Error](err); ok && e.Code == contract.NotFound {
			return false, nil
		}
		return err == nil, err
	case contract.KindCancel:
		found, err := m.processor.Check(ctx, Check{Request: r.Request, Now: m.ledger.Now()})
		return err == nil && !found.targetMissing(), err
	default:
		return false, ErrUnreadable
	}
}
