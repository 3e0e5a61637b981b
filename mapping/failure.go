package mapping

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// Verdict is what an error proves about the request that met it.
type Verdict int

// The verdicts. The default proves nothing.
const (
	// Indeterminate means that the request may have run, or may yet.
	Indeterminate Verdict = iota
	// NotSent means that it never left.
	NotSent
	// Throttled means that a rate limit or a lock turned it away unread.
	Throttled
	// Denied means that Stripe refused our API key.
	Denied
	// Missing means that it names an object that Stripe does not have.
	Missing
	// Rejected means that Stripe considered it and said no.
	Rejected
	// KeyMismatch means that its idempotency key was used with other parameters.
	KeyMismatch
	// ApprovalRequired means that Stripe runs it if a person approves it there.
	ApprovalRequired
)

// Failure is an error from a call to Stripe, in our own words. Stripe's can
// quote an address or part of the API key, and so can net/http's.
type Failure struct {
	Verdict    Verdict
	Cause      string
	Code       stripe.ErrorCode // Stripe's own, if it gave one
	Refusal    contract.Refusal // when Rejected or Missing
	Replayed   bool             // the stored answer to an earlier request with this key
	Right      string           // when Denied: the permission that the key lacks, if Stripe says
	NoSearch   bool             // when Rejected: Stripe says that the account has no Search
	RequestID  string
	RetryAfter time.Duration // when Throttled
}

func (f *Failure) Error() string { return f.Cause }

// Answer is what Chargeless is told when f leaves a request unanswered. It is
// never our 401, which would be final and blame Chargeless's own signature.
func (f *Failure) Answer() *contract.Error {
	switch f.Verdict {
	case Throttled:
		return contract.Errorf(contract.RateLimited, "Too many calls to Stripe at the moment.")
	case Denied:
		return contract.Errorf(contract.Unavailable, "Stripe refused the provider's API key. Run `stripe-provider doctor`.")
	default:
		return contract.Errorf(contract.Unavailable, "The call to Stripe failed: %s.", f.Cause)
	}
}

var (
	plainCode = regexp.MustCompile(`^[a-z0-9_]{1,55}$`) // 55 fits after "x_stripe_"
	// This error has no code.
	noSearch = regexp.MustCompile(`(?is)search feature.*unavailable`)
	// Stripe names a missing permission as ('charge_read'), and once did as rak_charge_read.
	missingPermission = regexp.MustCompile(`\brak_([a-z_]{1,60})\b|\('([a-z_]{1,54}_(?:read|write))'\)`)
)

// Classify judges any error from stripe-go.
func Classify(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	e, ok := errors.AsType[*stripe.Error](err)
	if !ok {
		if errors.Is(err, context.DeadlineExceeded) {
			return &Failure{Cause: "Stripe did not answer in time"}
		}
		return &Failure{Cause: "no readable answer came from Stripe"}
	}

	status, code := e.HTTPStatusCode, e.Code
	f := &Failure{Cause: fmt.Sprintf("Stripe answered %d", status), RequestID: e.RequestID}
	if plainCode.MatchString(string(code)) {
		f.Cause, f.Code = f.Cause+" "+string(code), code
	}
	var header http.Header
	if e.LastResponse != nil {
		header = e.LastResponse.Header
	}
	f.Replayed = Replayed(header)

	switch {
	case code == "approval_required":
		f.Verdict = ApprovalRequired
	case status >= http.StatusInternalServerError, code == stripe.ErrorCodeIdempotencyKeyInUse:
	case status == http.StatusTooManyRequests, code == stripe.ErrorCodeRateLimit, code == stripe.ErrorCodeLockTimeout:
		f.Verdict, f.RetryAfter = Throttled, time.Second
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		f.Verdict = Denied
		// Where Stripe names several that would do, the usual one comes last.
		if all := missingPermission.FindAllStringSubmatch(e.Msg, -1); all != nil {
			named := all[len(all)-1]
			f.Right = named[1] + named[2]
			f.Cause += ": the API key lacks " + strings.Trim(named[0], "(')")
		}
	case e.Type == stripe.ErrorTypeAPI, header.Get("Stripe-Should-Retry") == "true":
	case status == http.StatusBadRequest && e.Type == stripe.ErrorTypeIdempotency:
		f.Verdict = KeyMismatch
	case code == stripe.ErrorCodeResourceMissing && (status == http.StatusNotFound || status == http.StatusBadRequest):
		f.Verdict, f.Refusal = Missing, rejection(e)
	case status == http.StatusBadRequest, status == http.StatusPaymentRequired:
		f.Verdict, f.Refusal, f.NoSearch = Rejected, rejection(e), noSearch.MatchString(e.Msg)
	}
	return f
}

// Replayed reports whether an answer is the one that Stripe stored under its idempotency key.
func Replayed(header http.Header) bool { return header.Get("Idempotent-Replayed") == "true" }

// rejection is always a guard, which goes to a person. A scripted denial needs a
// lasting fact that our own read shows, and the pre-check gives those.
func rejection(e *stripe.Error) contract.Refusal {
	code := e.Code
	if !plainCode.MatchString(string(code)) {
		code = "error"
	}
	message := "Stripe declined this. Its request log has the reason."
	if contract.ValidRef(e.RequestID) {
		message = "Stripe declined this. Its log of request " + e.RequestID + " has the reason."
	}
	return contract.Refusal{Code: contract.StripeRejection(string(code)), Message: message}
}
