package stripesim

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"time"
)

// Webhook describes a delivery to a webhook endpoint.
type Webhook struct {
	Secret string // the endpoint's whsec_ secret
	Type   string
	// Object is the id of a refund, charge, subscription or dispute.
	Object string
	// APIVersion defaults to [APIVersion]. It changes the label, not the payload's shape.
	APIVersion string
	// SignedAt defaults to the simulator's clock.
	SignedAt time.Time
}

// Delivery is a webhook request ready to send.
type Delivery struct {
	Body      []byte
	Signature string // the value of the Stripe-Signature header
}

// Webhook builds a signed delivery of a new event about an object as it is now.
// Keep it and send it after a change to get a stale one.
func (s *Sim) Webhook(hook Webhook) Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	at := a.orNow(hook.SignedAt)
	id := a.newRecord("evt", "", at)
	body := encode(wireEvent{
		wireHeader: id.header(kindEvent),
		Account:    s.opts.Account,
		APIVersion: cmp.Or(hook.APIVersion, APIVersion),
		Data:       wireEventData{Object: a.snapshot(hook.Object)},
		Livemode:   a.live,
		Type:       hook.Type,
	})
	return Delivery{Body: body, Signature: Sign(hook.Secret, body, at)}
}

// Sign returns the Stripe-Signature header for any body.
func Sign(secret string, body []byte, at time.Time) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(fmt.Appendf(nil, "%d.%s", at.Unix(), body))
	return fmt.Sprintf("t=%d,v1=%x", at.Unix(), mac.Sum(nil))
}

func (a *account) snapshot(id string) object {
	if r, ok := a.refunds.byID[id]; ok {
		return r.wire(nil)
	}
	if sub, ok := a.subscriptions.byID[id]; ok {
		return sub.wire(nil)
	}
	if d, ok := a.disputes.byID[id]; ok {
		return d.wire(nil)
	}
	return a.charges.must(id).wire(nil)
}
