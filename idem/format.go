package idem

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"stripe-provider/contract"
)

// format is stored in every record. Every later release must read format 1:
// add optional fields to it, and give any other change a new number.
const format = "1"

// ErrUnreadable means that a record exists and cannot be understood, as when a
// newer release wrote it. It is never taken for "no record".
var ErrUnreadable = errors.New("the ledger's record cannot be read")

// document is the part of a record that put.lua stores without looking inside.
// It has types of its own so that no change to the wire can change storage.
type document struct {
	Operation   string          `json:"operation"`
	TargetRef   string          `json:"target_ref"`
	AmountMinor int64           `json:"amount_minor,omitempty"`
	Currency    string          `json:"currency,omitempty"`
	AtPeriodEnd bool            `json:"at_period_end,omitempty"`
	Reason      string          `json:"reason,omitempty"`
	Plan        json.RawMessage `json:"plan,omitempty"`
	SentAt      time.Time       `json:"sent_at,omitzero"`
	Halted      bool            `json:"halted,omitempty"`
	Unwitnessed bool            `json:"unwitnessed,omitempty"`
	Ref         string          `json:"ref,omitempty"`
	EffectiveAt int64           `json:"effective_at,omitempty"`
	ReversedAt  int64           `json:"reversed_at,omitempty"`
	Code        string          `json:"code,omitempty"`
	Message     string          `json:"message,omitempty"`
	Steps       []Step          `json:"steps"`
}

func encode(r Record) ([]byte, error) {
	d := document{
		Operation: string(r.Request.Kind), TargetRef: r.Request.TargetRef,
		AmountMinor: r.Request.Amount.AmountMinor, Currency: r.Request.Amount.Currency,
		AtPeriodEnd: r.Request.AtPeriodEnd, Reason: r.Request.Reason,
		Plan: r.plan, SentAt: r.sentAt.UTC(), Halted: r.halted, Unwitnessed: r.Unwitnessed,
		Ref: r.ProcessorRef, EffectiveAt: int64(r.EffectiveAt), ReversedAt: int64(r.ReversedAt),
		Steps: r.Steps,
	}
	if r.Refusal != nil {
		d.Code, d.Message = string(r.Refusal.Code), r.Refusal.Message
	}
	return json.Marshal(d)
}

// optionalField is a field of a record's hash that is absent when empty. What a
// record must newly remember goes here: during an upgrade, the older version rewrites
// the document and would drop it there.
type optionalField struct{ name, value string }

func optionalFields(r Record) []optionalField {
	var followUps []byte
	if len(r.FollowUps) > 0 {
		followUps, _ = json.Marshal(r.FollowUps) // of strings and a number, so it cannot fail
	}
	return []optionalField{
		{"external_ticket", r.ExternalTicket},
		{"send_window", digitsIf(r.sendWindow > 0, r.sendWindow.Milliseconds())},
		{"snapshot", r.snapshot},
		{"sent_with", r.sentWith},
		{"fences", digitsIf(r.fences > 0, int64(r.fences))},
		{"key_used", digitsIf(r.sendBeatFence, 1)},
		{"awaits_approval", digitsIf(r.awaitsApproval, 1)},
		{"key_number", digitsIf(r.keyNumber > 0, int64(r.keyNumber))},
		{"customer", r.Customer},
		{"stopped_by", string(r.stoppedBy)},
		{"failure_reason", r.FailureReason},
		{"follow_ups", string(followUps)},
	}
}

// decodeOptional is the reverse of optionalFields.
func (r *Record) decodeOptional(fields map[string]string) error {
	window, windowErr := strconv.ParseInt(cmp.Or(fields["send_window"], "0"), 10, 64)
	fences, fencesErr := strconv.Atoi(cmp.Or(fields["fences"], "0"))
	r.sendWindow, r.fences = time.Duration(window)*time.Millisecond, fences
	r.ExternalTicket, r.FailureReason = fields["external_ticket"], fields["failure_reason"]
	r.snapshot, r.sentWith, r.sendBeatFence = fields["snapshot"], fields["sent_with"], fields["key_used"] != ""
	keyNumber, keyNumberErr := strconv.Atoi(cmp.Or(fields["key_number"], "0"))
	r.keyNumber, r.Customer, r.lookBackFrom = keyNumber, fields["customer"], millis(fields["look_back_from"])
	r.stoppedBy = contract.Code(fields["stopped_by"])
	r.awaitsApproval = fields["awaits_approval"] != "" && r.State == Sent
	return errors.Join(windowErr, fencesErr, keyNumberErr, json.Unmarshal([]byte(cmp.Or(fields["follow_ups"], "null")), &r.FollowUps))
}

// decode reads the fields of a record's hash. No fields are no record.
func decode(key string, fields map[string]string) (Record, error) {
	if len(fields) == 0 {
		return Record{Key: key}, nil
	}
	if fields["format"] != format {
		return Record{Key: key}, fmt.Errorf("%w: it has format %.8q, and this release reads %s", ErrUnreadable, fields["format"], format)
	}
	var d document
	damaged := json.Unmarshal([]byte(fields["document"]), &d) != nil
	instant := func(name string) time.Time {
		ms, err := strconv.ParseInt(fields[name], 10, 64)
		damaged = damaged || err != nil
		return time.UnixMilli(ms).UTC()
	}
	r := Record{
		Key: key, State: State(fields["state"]),
		Request: contract.Mutation{
			Kind: contract.Kind(d.Operation), TargetRef: d.TargetRef,
			Amount:      contract.Money{AmountMinor: d.AmountMinor, Currency: d.Currency},
			AtPeriodEnd: d.AtPeriodEnd, Reason: d.Reason,
		},
		ReceivedAt: instant("received_at"), UpdatedAt: instant("updated_at"),
		ProcessorRef: d.Ref, EffectiveAt: contract.Time(d.EffectiveAt), ReversedAt: contract.Time(d.ReversedAt),
		Unwitnessed: d.Unwitnessed, Steps: d.Steps,
		plan: d.Plan, sentAt: d.SentAt, halted: d.Halted, arrivedPaused: fields["held"] != "",
		version: fields["version"], leaseUntil: instant("lease_until"),
	}
	if d.Code != "" {
		r.Refusal = &contract.Refusal{Code: contract.Code(d.Code), Message: d.Message}
	}
	if r.decodeOptional(fields) != nil || damaged || !r.consistent() {
		return Record{Key: key}, fmt.Errorf("%w: it is damaged", ErrUnreadable)
	}
	return r, nil
}

// consistent is checked before a write and after a read.
func (r Record) consistent() bool {
	executed := r.State == Pending || r.State == Succeeded || r.State == Reversed
	return slices.Contains(States(), r.State) && r.version != "" && r.Request.TargetRef != "" &&
		(r.Request.Kind == contract.KindRefund || r.Request.Kind == contract.KindCancel) &&
		(r.State == Refused) == (r.Refusal != nil) &&
		(r.State != Sent || r.plan != nil) &&
		(!executed || r.ProcessorRef != "")
}
