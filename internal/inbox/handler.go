package inbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/alert"
)

const (
	maxBodyBytes = 2 << 20
	// storeTimeout leaves time to answer within the 5 s that Chargeless waits.
	storeTimeout = 4 * time.Second
)

// Result is what became of a delivery.
type Result string

// The results.
const (
	Stored    Result = "stored"
	Duplicate Result = "duplicate"
	Rejected  Result = "rejected" // 401 or 413: Chargeless will not send it again
	Full      Result = "full"     // 503: MaxBytes is reached
	Failed    Result = "failed"   // 503: Redis failed, or the body broke off
)

// delivery is one request's outcome. The event's id and type are set only once
// its signature has been verified.
type delivery struct {
	eventID   string
	eventType eventType
	result    Result
	status    int
	answer    *contract.Error
	cause     error
	// toCheck is what would be at fault if Chargeless had sent this rejected delivery. It is
	// empty for one with no signature or no fresh timestamp, as a scanner's would be.
	toCheck string
}

// ServeHTTP stores a well-signed delivery, whatever it holds, and then answers 200.
func (in *Inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	d := in.receive(w, r)

	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(d.status)
	if d.answer != nil {
		_ = json.NewEncoder(w).Encode(d.answer)
	} else {
		_, _ = io.WriteString(w, "{}\n")
	}

	level, attrs := slog.LevelInfo, []slog.Attr{
		slog.String("event_id", d.eventID),
		slog.String("event_type", string(d.eventType)),
		slog.String("result", string(d.result)),
		slog.Int("status", d.status),
		slog.Int64("duration_ms", time.Since(began).Milliseconds()),
	}
	if d.cause != nil {
		level, attrs = slog.LevelWarn, append(attrs, slog.String("cause", d.cause.Error()))
	}
	in.config.Log.LogAttrs(r.Context(), level, "chargeless event", attrs...)
	if in.config.OnDelivery != nil {
		in.config.OnDelivery(d.eventType.label(), d.result)
	}
	if d.toCheck != "" && in.config.OnWrongSignature != nil {
		in.config.OnWrongSignature(d.toCheck)
	}
}

func (in *Inbox) receive(w http.ResponseWriter, r *http.Request) delivery {
	now := in.config.Now()
	signature := cmp.Or(r.Header.Get(contract.HeaderSignature), r.Header.Get(contract.HeaderSignaturePrevious))
	if err := contract.CheckFresh(r.Header.Get(contract.HeaderTimestamp), signature, now); err != nil {
		return unauthorized(err)
	}
	if r.ContentLength > maxBodyBytes {
		return tooLarge()
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge()
	}
	if err != nil {
		return delivery{}.unavailable(Failed, "The body did not arrive whole.", err)
	}
	if err := contract.VerifyEvent(r.Header, body, in.config.Secrets, now); err != nil {
		d := unauthorized(err)
		d.toCheck = "EVENTS_SECRET"
		return d
	}
	return in.storeEvent(r.Context(), body)
}

func (in *Inbox) storeEvent(ctx context.Context, body []byte) delivery {
	// Even if the sender has hung up: this may have been its last attempt.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()

	d := delivery{status: http.StatusOK}
	d.eventID, d.eventType = identify(body)
	if in.config.Redact {
		body = redact(body)
	}
	var err error
	if d.result, err = in.store.addIfNew(ctx, d.eventID, d.eventType, body, in.config.MaxBytes); err != nil {
		return d.unavailable(Failed, "The event could not be stored.", err)
	}
	if d.result == Full {
		in.config.Alerts.Raise(alert.Alert{
			ID:     "events:full",
			Text:   "The events inbox is full, and Chargeless's events are being answered 503. Raise EVENTS_MAX_BYTES or shorten EVENTS_RETENTION.",
			Repeat: time.Hour,
		})
		return d.unavailable(Full, "The inbox is full.", errors.New("EVENTS_MAX_BYTES is reached"))
	}
	select {
	case in.wake <- struct{}{}:
	default:
	}
	return d
}

func tooLarge() delivery {
	answer := contract.Errorf(contract.InvalidRequest, "The body is larger than 2 MiB.")
	return delivery{result: Rejected, status: http.StatusRequestEntityTooLarge, answer: answer, cause: answer, toCheck: "whether an event was over 2 MiB"}
}

func unauthorized(cause error) delivery {
	answer := contract.Errorf(contract.CredentialsRejected, "The signature or its timestamp was not accepted.")
	return delivery{result: Rejected, status: answer.Code.Status(), answer: answer, cause: cause}
}

func (d delivery) unavailable(result Result, message string, cause error) delivery {
	d.answer = &contract.Error{Code: contract.Unavailable, Message: message}
	d.result, d.status, d.cause = result, d.answer.Code.Status(), cause
	return d
}
