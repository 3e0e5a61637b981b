package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
)

// A server may let any of these probes through, so each is a read, or a dry
// run on a reference that names nothing.

func (r *run) expectRejected(ctx context.Context, p probe) error {
	a, err := r.call(ctx, p)
	if err == nil && a.Status != http.StatusUnauthorized && a.Status != http.StatusForbidden {
		return fmt.Errorf("%s, expected 401 or 403", a)
	}
	return err
}

func (r *run) checkUnsigned(ctx context.Context) error {
	noSignature, neither := describe(), describe()
	noSignature.tamper = func(req *http.Request) { req.Header.Del(contract.HeaderSignature) }
	neither.tamper = func(req *http.Request) {
		req.Header.Del(contract.HeaderSignature)
		req.Header.Del(contract.HeaderTimestamp)
	}
	return first(r.expectRejected(ctx, neither), during("with a timestamp alone", r.expectRejected(ctx, noSignature)))
}

// checkWrongSecret tries every operation, since verifying is easily left off one route.
func (r *run) checkWrongSecret(ctx context.Context) error {
	probes := append(r.absentProbes(),
		describe(), findCustomers(customerQuery{Email: absentEmail()}), getOperation(newKey(contract.KindRefund)))
	if r.description.Capabilities.PaymentAttempts {
		probes = append(probes, listAttempts(r.recentAttempts()))
	}
	for _, p := range probes {
		p.signAs = func(c *caller.Client) { c.Secret = "srmps_" + rand.Text() }
		if err := r.expectRejected(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) checkOldSignature(ctx context.Context) error {
	return r.expectRejected(ctx, r.skewed(-10*time.Minute))
}

func (r *run) checkFutureSignature(ctx context.Context) error {
	return r.expectRejected(ctx, r.skewed(10*time.Minute))
}

func (r *run) skewed(by time.Duration) probe {
	p := describe()
	p.signAs = func(c *caller.Client) { c.Now = func() time.Time { return r.Client.Now().Add(by) } }
	return p
}

func (r *run) checkTamperedBody(ctx context.Context) error {
	p := findCustomers(customerQuery{Email: absentEmail()})
	// The same JSON value: a server that signs what it parsed sees no change.
	body := append([]byte(" "), p.Body...)
	p.tamper = func(req *http.Request) {
		req.Body, req.GetBody, req.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	}
	return r.expectRejected(ctx, p)
}

func (r *run) checkTamperedPath(ctx context.Context) error {
	p := getCustomer(absent(r.Customer))
	p.tamper = func(req *http.Request) {
		req.URL.RawPath = req.URL.EscapedPath() + "x"
		req.URL.Path += "x"
	}
	return r.expectRejected(ctx, p)
}

func (r *run) checkTamperedKey(ctx context.Context) error {
	p := dryRun(refundOf(absent(r.Transaction), r.validAmount()))
	p.Key = newKey(contract.KindRefund)
	p.tamper = func(req *http.Request) { req.Header.Set(contract.HeaderKey, newKey(contract.KindRefund)) }
	return r.expectRejected(ctx, p)
}

func (r *run) checkBearer(ctx context.Context) error {
	missing, other := describe(), describe()
	missing.tamper = func(req *http.Request) { req.Header.Del("Authorization") }
	other.tamper = func(req *http.Request) { req.Header.Set("Authorization", "Bearer "+rand.Text()) }
	return first(during("without a token", r.expectRejected(ctx, missing)), during("with a wrong token", r.expectRejected(ctx, other)))
}
