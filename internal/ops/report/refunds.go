package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// recorded is what the ledger knows of a refund.
type recorded struct {
	key, reason, creditNote string
	succeeded               bool
	reversedAt              contract.Time
}

func recordedOf(r idem.Record) recorded {
	known := recorded{key: r.Key, reason: r.Request.Reason, succeeded: r.State != idem.Pending, reversedAt: r.ReversedAt}
	for _, f := range r.FollowUps {
		known.creditNote = cmp.Or(known.creditNote, f.Ref)
	}
	return known
}

// readRefunds returns the rows of refunds. Those of one second are newest first.
func (b *builder) readRefunds(ctx context.Context) ([]Row, error) {
	list := b.Stripe.Refunds("", stripeapi.ExpandFailure, "data.charge.payment_intent", "data.charge.invoice")
	var (
		mu   sync.Mutex
		rows []Row
	)
	if err := list.Scan(ctx, stripeapi.Span{From: b.Since.Unix(), To: b.Period.Last().Unix()}, func(page []*stripe.Refund) error {
		ours, err := b.rowsOf(ctx, page...)
		mu.Lock()
		defer mu.Unlock()
		rows = append(rows, ours...)
		b.Progress("refunds at Stripe", len(rows))
		return err
	}); err != nil {
		return nil, err
	}
	cameBack, err := b.readCameBack(ctx, rows)
	if err != nil {
		return nil, err
	}
	rows = append(rows, cameBack...)
	return rows, b.nameCreditNotes(ctx, rows)
}

// rowsOf returns the rows of those refunds that belong in the report, with their orders.
func (b *builder) rowsOf(ctx context.Context, refunds ...*stripe.Refund) (rows []Row, _ error) {
	charges := map[string]*stripe.Charge{}
	for _, r := range refunds {
		if row, ok := b.refundRow(r); ok {
			rows, charges[r.Charge.ID] = append(rows, row), r.Charge
		}
	}
	rows = b.keepOurs(ctx, rows)
	refunded := make([]*stripe.Charge, len(rows))
	for i, row := range rows {
		refunded[i] = charges[row.Charge]
	}
	sessions, err := b.Stripe.SessionsFor(ctx, b.Mapping, nil, refunded...)
	for i, c := range refunded {
		rows[i].Order = b.Mapping.OrderRef(c, sessions)
	}
	return rows, err
}

// refundRow takes a refund for ours by its stamp, or by the ledger's word if the
// stamp has been edited away. Any other has no Key.
func (b *builder) refundRow(r *stripe.Refund) (Row, bool) {
	e, ok := mapping.RefundEffect(r)
	if !ok {
		return Row{}, false
	}
	known := b.refunds[r.ID]
	row := Row{
		Time: e.CreatedAt.UTC().In(b.Period.Zone), Operation: contract.KindRefund,
		Customer: "guest", Charge: r.Charge.ID, Refund: r.ID,
		Amount: major(e.Request.Amount), AmountMinor: e.Request.Amount.AmountMinor, Currency: e.Request.Amount.Currency,
		Reason: cmp.Or(known.reason, e.Request.Reason), Status: Status(e.Status), Key: cmp.Or(known.key, e.Key), CreditNote: known.creditNote,
	}
	if r.Charge.Customer != nil {
		row.Customer = r.Charge.Customer.ID
	}
	if invoice := r.Charge.Invoice; invoice != nil {
		row.Invoice, row.credited = invoice.ID, invoice.PostPaymentCreditNotesAmount > 0
	}
	if row.Status == Failed && known.succeeded {
		row.Status = Reversed
		if at := cmp.Or(e.FailedAt, known.reversedAt); at != 0 {
			row.ReversedAt = at.UTC().In(b.Period.Zone)
		}
	}
	return row, true
}

// keepOurs drops the refunds by hand, except those that finished a task.
func (b *builder) keepOurs(ctx context.Context, rows []Row) []Row {
	var charges []string
	for _, row := range rows {
		if row.Key == "" {
			charges = append(charges, row.Charge)
		}
	}
	finished, err := b.Tasks.FinishedBy(ctx, charges)
	if err != nil {
		b.lacks("The tasks could not be read, so the refunds by hand that finished one are missing.")
	}
	for i, row := range rows {
		if key := finished[row.Refund]; key != "" && row.Key == "" && row.Status == Succeeded {
			rows[i].Key, rows[i].Status = key, ByHand
		}
	}
	return slices.DeleteFunc(rows, func(row Row) bool { return row.Key == "" })
}

// readCameBack returns the refunds that were reversed in the period, and are not among its own.
func (b *builder) readCameBack(ctx context.Context, own []Row) ([]Row, error) {
	reversed := maps.Clone(b.refunds)
	// Stripe's date decides, which can be before the one at which the ledger heard.
	maps.DeleteFunc(reversed, func(_ string, known recorded) bool {
		return known.reversedAt == 0 || known.reversedAt.UTC().Before(b.Since)
	})
	for _, row := range own {
		delete(reversed, row.Refund)
	}
	return parallel.Concat(ctx, slices.Sorted(maps.Keys(reversed)), func(ctx context.Context, id string) ([]Row, error) {
		r, err := stripeapi.Retrieve(ctx, b.Stripe, stripeapi.Refund, id, "failure_balance_transaction", "charge.payment_intent", "charge.invoice")
		if err != nil {
			return nil, stripeapi.IgnoreNotFound(err)
		}
		rows, err := b.rowsOf(ctx, r)
		if len(rows) == 0 || !time.Unix(r.Created, 0).Before(b.Since) || !b.Period.holds(rows[0].ReversedAt) {
			return nil, err
		}
		rows[0].Time, rows[0].Status = rows[0].ReversedAt, CameBack
		return rows, err
	})
}

// nameCreditNotes asks Stripe for those that the ledger does not know, if the API key may read them.
func (b *builder) nameCreditNotes(ctx context.Context, rows []Row) error {
	return parallel.ForEach(stripeapi.Optional(ctx), rows, func(ctx context.Context, i int, row Row) error {
		if !row.credited || row.CreditNote != "" {
			return nil
		}
		notes, err := b.Stripe.CreditNotes(row.Invoice).All(ctx, stripeapi.Span{})
		for _, note := range notes {
			if note.Refund != nil && note.Refund.ID == row.Refund && note.Status != stripe.CreditNoteStatusVoid {
				rows[i].CreditNote = note.ID
			}
		}
		if stripeapi.LacksPermission(err) {
			return nil
		}
		return err
	})
}
