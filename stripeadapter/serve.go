package stripeadapter

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/mux"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

// request is a verified request, and what its log line will say of it.
type request struct {
	ref  string // from the path
	key  string
	body []byte
	// externalTicket is the helpdesk's id of the ticket, if Chargeless gave one.
	externalTicket string

	target  string
	outcome contract.Status
}

type handler[T any] func(context.Context, *request) (T, error)

// encoded is an answer that is JSON already.
type encoded []byte

// causedError is an answer with a cause that only the log is told.
type causedError struct {
	answer *contract.Error
	cause  error
}

func withCause(answer *contract.Error, cause error) error { return causedError{answer, cause} }

func (e causedError) Error() string   { return e.cause.Error() }
func (e causedError) Unwrap() []error { return []error{e.answer, e.cause} }

// signed serves one of the contract's operations.
func signed[T any](a *Adapter, operation string, p ratelimit.Priority, handle handler[T]) http.Handler {
	return serve(a, operation, p, a.auth.verify, handle)
}

// serve verifies a request, answers it, and logs one line.
func serve[T any](a *Adapter, operation string, p ratelimit.Priority, verify func(*http.Request) ([]byte, error), handle handler[T]) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		ctx, calls := stripeapi.WithPriority(r.Context(), p)
		var (
			req  request
			body []byte
			err  error
		)
		req.body, err = verify(r)
		if err == nil {
			req.key, req.ref = r.Header.Get(contract.HeaderKey), mux.Vars(r)["ref"]
			if ref, err := url.PathUnescape(req.ref); err == nil {
				req.ref = ref
			}
			req.target, req.externalTicket = req.ref, r.Header.Get("X-Sr-External-Ticket")
			body, err = answer(ctx, &req, handle)
		}

		status, code := http.StatusOK, contract.Code("")
		if err != nil {
			e := wireError(err)
			status, code = e.Code.Status(), e.Code
			body, _ = e.MarshalJSON() // of two strings, so it cannot fail
			if f, ok := errors.AsType[*mapping.Failure](err); ok && f.Verdict == mapping.Throttled {
				w.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(f.RetryAfter.Seconds())))))
			}
			if errors.Is(err, webhookBody.exceeded) {
				status = http.StatusRequestEntityTooLarge
			}
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.WriteHeader(status)
		_, _ = w.Write(body) // a caller that has gone will ask again

		took := time.Since(began)
		if a.cfg.OnRequest != nil {
			a.cfg.OnRequest(operation, status, took)
		}
		if code == contract.CredentialsRejected && operation != "unmatched" {
			a.reportIfFresh(r)
		}
		if level := levelOf(status, code); a.cfg.Log.Enabled(ctx, level) {
			line := []slog.Attr{
				slog.String("operation", operation), slog.Int("status", status),
				slog.Float64("duration_ms", float64(took.Microseconds())/1000),
			}
			a.cfg.Log.LogAttrs(ctx, level, "request", append(line, details(r, &req, calls, code, err)...)...)
		}
	})
}

func answer[T any](ctx context.Context, req *request, handle handler[T]) ([]byte, error) {
	var value T
	if err := parallel.RecoverPanic(func() (err error) { value, err = handle(ctx, req); return err }); err != nil {
		return nil, err
	}
	if ready, ok := any(value).(encoded); ok {
		return ready, nil
	}
	return json.Marshal(value)
}

// wireError is the answer for any error. Only our own words reach it, and what
// it does not know it calls retryable, which leaves an outcome open.
func wireError(err error) *contract.Error {
	if errors.Is(err, parallel.ErrPanic) {
		return contract.Errorf(contract.InternalError, "The provider failed. Its log has the cause.")
	}
	if e, ok := errors.AsType[*contract.Error](err); ok {
		return e
	}
	if f, ok := errors.AsType[*mapping.Failure](err); ok {
		return f.Answer()
	}
	switch {
	case errors.Is(err, idem.ErrUnreadable):
		return contract.Errorf(contract.InternalError, "This key's record cannot be read by this release.")
	case errors.Is(err, idem.ErrWrongAccount):
		return contract.Errorf(contract.Unavailable, "The provider's API key opens another Stripe account than its ledger's. Run `stripe-provider doctor`.")
	case errors.Is(err, idem.ErrStore) && !errors.Is(err, idem.ErrOutOfTime):
		return contract.Errorf(contract.Unavailable, "The ledger did not answer.")
	default:
		return contract.Errorf(contract.Unavailable, "There is no answer yet: %v.", err)
	}
}

func levelOf(status int, code contract.Code) slog.Level {
	switch {
	case status >= http.StatusInternalServerError:
		return slog.LevelError
	case code == contract.CredentialsRejected, code == contract.InvalidRequest,
		code == contract.IdempotencyConflict, code == contract.RateLimited:
		return slog.LevelWarn
	default:
		return slog.LevelInfo
	}
}

// details logs ids and our own words only. A header or a path holds whatever
// its sender chose, so each is left out unless it has the shape of an id.
func details(r *http.Request, req *request, calls *stripeapi.Calls, code contract.Code, err error) []slog.Attr {
	var attrs []slog.Attr
	add := func(name, value string, ok bool) {
		if ok && value != "" {
			attrs = append(attrs, slog.String(name, value))
		}
	}
	add("outcome", string(req.outcome), true)
	add("code", string(code), true)
	if err != nil {
		add("cause", err.Error(), true)
	}
	id := strings.TrimPrefix(req.target, "guest.") // a guest's ref ends in its charge's
	// A customer's id that is the merchant's own may be a name.
	add("target", req.target, contract.ValidRef(req.target) && (strings.HasPrefix(id, "cus_") || stripeapi.Charge.MatchesID(id) || stripeapi.Subscription.MatchesID(id)))
	add("idempotency_key", req.key, contract.ValidKey(req.key))
	for _, h := range [][2]string{
		{"sr_request_id", "X-Sr-Request-Id"}, {"sr_correlation_id", "X-Sr-Correlation-Id"},
		{"sr_channel", "X-Sr-Channel"}, {"sr_external_ticket", "X-Sr-External-Ticket"},
	} {
		value := r.Header.Get(h[1])
		add(h[0], value, contract.ValidRef(value))
	}
	if ids := calls.RequestIDs(); len(ids) > 0 {
		attrs = append(attrs, slog.Any("stripe_request_ids", ids))
	}
	return attrs
}
