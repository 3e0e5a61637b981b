package mapping

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// A stamp is Chargeless's key, written on the object by the same request that
// changes it. Every later release must read these.
const (
	keyField    = "chargeless_key"
	reasonField = "chargeless_reason"
)

var (
	// A DELETE takes no metadata, so a cancellation is stamped in its comment.
	commentStamp = regexp.MustCompile(`chargeless:(\S+)(?: (\S+))?`)
	// No real key or reason has a space, but the contract allows one.
	stampEscaper   = strings.NewReplacer("%", "%25", " ", "%20")
	stampUnescaper = strings.NewReplacer("%25", "%", "%20", " ")
)

func stampMetadata(key string, request contract.Mutation) map[string]string {
	return map[string]string{keyField: key, reasonField: request.Reason}
}

// StampedKey returns the key in an object's metadata, or "".
func StampedKey(metadata map[string]string) string {
	if key := metadata[keyField]; contract.ValidKey(key) {
		return key
	}
	return ""
}

func refundKey(r *stripe.Refund) string { return StampedKey(r.Metadata) }

// RefundEffect describes r. Its Key is empty unless r is one of ours. It is
// false for a refund that we could not have made.
func RefundEffect(r *stripe.Refund) (contract.Effect, bool) {
	amount, err := money(r.Amount, r.Currency)
	if err != nil || r.Charge == nil {
		return contract.Effect{}, false
	}
	return contract.Effect{
		Key:         refundKey(r),
		Request:     contract.Mutation{Kind: contract.KindRefund, TargetRef: r.Charge.ID, Amount: amount, Reason: r.Metadata[reasonField]},
		Ref:         r.ID,
		Status:      refundStatus(r),
		CreatedAt:   contract.Time(r.Created),
		EffectiveAt: contract.Time(r.Created),
		FailedAt:    failedAt(r),

		FailureReason:  plainCode.FindString(string(r.FailureReason)),
		ActionRequired: r.Status == stripe.RefundStatusRequiresAction,
	}, true
}

// RefundEffects lists those of refunds that are ours, oldest first.
func RefundEffects(refunds []*stripe.Refund) []contract.Effect {
	var effects []contract.Effect
	for _, r := range slices.Backward(refunds) {
		if refundKey(r) == "" {
			continue
		}
		if e, ok := RefundEffect(r); ok {
			effects = append(effects, e)
		}
	}
	return effects
}

func comment(s *stripe.Subscription) string {
	if s.CancellationDetails == nil {
		return ""
	}
	return s.CancellationDetails.Comment
}

// stampedComment puts the stamp before what the comment held, which may be a
// customer's words or an earlier stamp.
func stampedComment(s *stripe.Subscription, key string, request contract.Mutation) string {
	const maxComment = 5000
	stamp := "chargeless:" + stampEscaper.Replace(key) + " " + stampEscaper.Replace(request.Reason)
	return clip(strings.TrimSuffix(stamp+"\n"+strings.TrimSpace(comment(s)), "\n"), maxComment)
}

// Canceled reports whether s has ended, or will at the end of its period.
func Canceled(s *stripe.Subscription) bool { return Ended(s) || ending(s) }

// CancelEffect is the effect on s of a cancellation that ran under key.
func CancelEffect(s *stripe.Subscription, key string, request contract.Mutation) contract.Effect {
	e := contract.Effect{
		Key: key, Request: request, Ref: s.ID, Status: contract.StatusSucceeded,
		CreatedAt: contract.Time(s.CanceledAt), EffectiveAt: contract.Time(s.CurrentPeriodEnd),
	}
	if !request.AtPeriodEnd {
		// Stripe keeps the canceled_at of an earlier request to cancel at the period's end.
		e.EffectiveAt = contract.Time(max(s.EndedAt, s.CanceledAt))
		e.CreatedAt = e.EffectiveAt
	}
	return e
}

// CancelEffects lists the cancellations stamped on s. A stamp counts even if
// the customer has resumed since: the key did execute.
func CancelEffects(s *stripe.Subscription) []contract.Effect {
	var effects []contract.Effect
	add := func(key, reason string, atPeriodEnd bool) {
		if contract.ValidKey(key) && !slices.ContainsFunc(effects, func(e contract.Effect) bool { return e.Key == key }) {
			request := contract.Mutation{Kind: contract.KindCancel, TargetRef: s.ID, AtPeriodEnd: atPeriodEnd, Reason: reason}
			effects = append(effects, CancelEffect(s, key, request))
		}
	}
	add(s.Metadata[keyField], s.Metadata[reasonField], true)
	for i, stamp := range commentStamp.FindAllStringSubmatch(comment(s), -1) {
		// Cancelling at once is final, so only the newest stamp can be of that.
		// A period that ran out leaves the flag set, and ends at its own end.
		atOnce := i == 0 && Ended(s) && (!s.CancelAtPeriodEnd || s.EndedAt < s.CurrentPeriodEnd)
		add(stampUnescaper.Replace(stamp[1]), stampUnescaper.Replace(stamp[2]), !atOnce)
	}
	return effects
}
