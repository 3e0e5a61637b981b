package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/caller"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/reconcile"
	"stripe-provider/stripeadapter"
)

func (d *demo) sendEvents(ctx context.Context, refund contract.RefundResult) {
	executed := func(kind contract.Kind, target, amount, operation string) string {
		return fmt.Sprintf(`{"action_id":%q,"action_type":%q,"status":"executed","amount":%s,"target":{"provider_id":%q},`+
			`"provider_operation_id":%s,"case":{"number":482},"executed_at":%q,"revised_from_failed":false}`,
			caller.NewID(), kind, amount, target, operation, time.Now().UTC().Format(time.RFC3339))
	}
	amount := fmt.Sprintf(`{"amount_minor":%d,"currency":%q}`, refund.Amount.AmountMinor, refund.Amount.Currency)
	d.deliver(ctx, "action.executed", executed(contract.KindRefund, refund.TransactionRef, amount, `"`+*refund.RefundRef+`"`))
	d.deliver(ctx, "action.executed", executed(contract.KindCancel, d.shop.subscription, "null", "null"))
	d.deliver(ctx, "ticket.handed_to_team", fmt.Sprintf(`{"ticket_id":%q,"reason":"customer_requested",`+
		`"thread_excerpt":[{"author":"customer","text":"Could someone call us about wholesale prices?"}],`+
		`"ticket":{"number":57,"subject":"Wholesale","channel":"email","requester_email":"cafe@example.net"}}`, caller.NewID()))
}

func (d *demo) deliver(ctx context.Context, eventType, data string) {
	if d.err != nil {
		return
	}
	body, err := json.Marshal(contract.Event{ID: caller.NewID(), Type: eventType, CreatedAt: time.Now().UTC(), Data: json.RawMessage(data)})
	if d.err = err; err != nil {
		return
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.chargeless.BaseURL+"/webhooks/chargeless", bytes.NewReader(body))
	if d.err = err; err != nil {
		return
	}
	contract.SignEvent(request.Header, body, eventsSecret, time.Now())
	answer, err := d.chargeless.Send(request)
	if d.err = err; err == nil && answer.Status != http.StatusOK {
		d.err = fmt.Errorf("%s was answered %d", eventType, answer.Status)
	}
	fmt.Fprintf(d.out, "   → POST /webhooks/chargeless  %s\n   ← %d\n", eventType, answer.Status)
}

func (d *demo) reconcile(ctx context.Context) {
	if d.err != nil {
		return
	}
	ledger := d.cfg.Ledger
	ledger.Redis, ledger.Namespace = d.cfg.Redis, d.cfg.Namespace
	report, err := reconcile.Run(ctx, reconcile.Config{
		Account: stripeadapter.NewAccount(d.cfg.Account), Ledger: idem.NewLedger(ledger),
		Inbox: inbox.New(inbox.Config{Redis: ledger.Redis, Namespace: ledger.Namespace}),
		Since: time.Now().Add(-day), Now: time.Now(), SendWindow: ledger.SendWindow, Retention: ledger.Retention,
	})
	if d.err = err; err != nil {
		return
	}
	var table strings.Builder
	d.err = report.WriteTable(&table)
	for line := range strings.Lines(table.String()) {
		fmt.Fprintln(d.out, strings.TrimRight("   "+line, " \n"))
	}
}
