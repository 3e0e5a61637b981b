package main

import (
	"testing"

	"stripe-provider/internal/stripesim"
)

func TestTasks(t *testing.T) {
	s := openShop(t, 0)
	cli(t, words("tasks list"), 0, "No open task matches.")
	cli(t, words("pause"), 0)
	byHand, outside := s.charge(), s.charge()
	cli(t, words("call POST /v1/refunds --key one", refundOf(byHand, 100)), 1, "merchant_hold")
	cli(t, words("call POST /v1/refunds --key two", refundOf(outside, 250)), 1, "merchant_hold")
	cli(t, words("resume"), 0)

	cli(t, words("tasks list --pause"), 0, "Refund 1.00 USD by hand", "Open tasks: 2.", "Owed: 3.50 USD")
	cli(t, words("tasks list --json --limit 1"), 0, `"kind": "refused"`, `"idempotency_key": "one"`, `"more": true`)
	cli(t, words("tasks list --kind unpaid --json"), 0, `"tasks": []`)
	cli(t, words("tasks list --code x_dayly_limit"), 2, "not the code of a refusal")
	s.Sim.AddRefund(stripesim.Refund{Charge: byHand, Amount: 100})
	cli(t, words("tasks list"), 0, "Open tasks: 1.", "Owed: 2.50 USD")

	cli(t, words("tasks close two"), 2, "--outcome", "--reason")
	cli(t, words("tasks close one none two --outcome Not_Owed --reason test --by olga"), 1, "one: not closed: it has no open task", "none: not closed", "Closed the refused task of two")
	cli(t, words("operations show two"), 0, "olga closed the task as not owed", "None.")
	cli(t, words("tasks list"), 0, "No open task matches.")
}
