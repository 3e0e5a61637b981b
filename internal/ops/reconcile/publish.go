package reconcile

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/internal/alert"
	"stripe-provider/mapping"
)

// Summary is what is kept of the last run, for the metrics.
type Summary struct {
	At    time.Time `redis:"at"`
	Since time.Time `redis:"since"`
	Drift int       `redis:"drift"`
}

// DefaultSpan is how far back a plain run compares, and as long as Stripe keeps events.
const DefaultSpan = 30 * 24 * time.Hour

// Wide reports whether the run went as far back as a plain one does.
func (s Summary) Wide() bool { return s.At.Sub(s.Since) >= DefaultSpan-time.Hour }

func summaryKey(namespace string) string { return namespace + ":reconciled" }

// LastRun returns the Summary that Publish stored, which is zero if there is none.
func LastRun(ctx context.Context, client redis.UniversalClient, namespace string) (s Summary, err error) {
	err = client.HGetAll(ctx, summaryKey(namespace)).Scan(&s)
	return s, err
}

const maxStoredDrift = 200

// storedDrift has its run's time, since version 0.2.0 replaces only the Summary.
type storedDrift struct {
	At       time.Time `json:"at"`
	Findings []Finding `json:"findings"`
}

func driftKey(namespace string) string { return namespace + ":reconciled:drift" }

// Findings returns the first of the drift that s counts, if its run stored them.
func (s Summary) Findings(ctx context.Context, client redis.UniversalClient, namespace string) ([]Finding, error) {
	encoded, err := client.Get(ctx, driftKey(namespace)).Bytes()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	var stored storedDrift
	if json.Unmarshal(encoded, &stored) == nil && stored.At.Equal(s.At) {
		return stored.Findings, nil
	}
	return nil, nil
}

// Publish stores r's Summary, and alerts on its drift. The same drift is alerted
// once a day, however often it is found.
func (r Report) Publish(ctx context.Context, client redis.UniversalClient, namespace string, alerts *alert.Sender) error {
	last, err := LastRun(ctx, client, namespace)
	if err == nil && r.supersedes(last) {
		_, err = client.TxPipelined(ctx, func(p redis.Pipeliner) error {
			encoded, err := json.Marshal(storedDrift{r.At, r.Findings[:min(r.Drift, maxStoredDrift)]})
			p.HSet(ctx, summaryKey(namespace), Summary{r.At, r.Since, r.Drift})
			p.Set(ctx, driftKey(namespace), encoded, 0)
			return err
		})
	}
	if err != nil || r.Drift == 0 {
		return err
	}
	identity := sha256.New()
	for _, f := range r.Findings[:r.Drift] {
		fmt.Fprintln(identity, f.Kind, f.Key, f.ActionID)
	}
	first := r.Findings[0]
	subject, page := first.TargetRef, alert.SearchPage(first.TargetRef)
	if first.Amount != nil {
		subject = mapping.FormatMoney(*first.Amount) + " of " + subject
	}
	if first.Key != "" && first.Kind != missingRecord.name {
		page = alert.OperationPage(first.Key)
	}
	return alerts.Enqueue(ctx, alert.Alert{
		ID: fmt.Sprintf("drift:%x", identity.Sum(nil)),
		Text: fmt.Sprintf("Chargeless, the ledger and Stripe disagree. Findings of drift: %d. The first is %s, on %s: %s Run: stripe-provider reconcile",
			r.Drift, first.Kind, subject, first.Detail),
		Page:   page,
		Repeat: 23 * time.Hour,
	})
}

// supersedes is false for a run over the last few hours, which must not
// clear the drift that today's wider run found.
func (r Report) supersedes(last Summary) bool {
	return r.At.Sub(r.Since) >= min(last.At.Sub(last.Since), DefaultSpan)-time.Hour || r.At.Sub(last.At) > 23*time.Hour
}
