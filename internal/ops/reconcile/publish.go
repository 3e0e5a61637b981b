package reconcile

import (
	"context"
	"crypto/sha256"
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

func summaryKey(namespace string) string { return namespace + ":reconciled" }

// LastRun returns the Summary that Publish stored, which is zero if there is none.
func LastRun(ctx context.Context, client redis.UniversalClient, namespace string) (s Summary, err error) {
	err = client.HGetAll(ctx, summaryKey(namespace)).Scan(&s)
	return s, err
}

// Publish stores r's Summary, and alerts on its drift. The same drift is alerted
// once a day, however often it is found.
func (r Report) Publish(ctx context.Context, client redis.UniversalClient, namespace string, alerts *alert.Sender) error {
	last, err := LastRun(ctx, client, namespace)
	if err == nil && r.supersedes(last) {
		err = client.HSet(ctx, summaryKey(namespace), Summary{r.At, r.Since, r.Drift}).Err()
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
	const wideEnough = 30 * 24 * time.Hour // a run's default, and as long as Stripe keeps events
	return r.At.Sub(r.Since) >= min(last.At.Sub(last.Since), wideEnough)-time.Hour || r.At.Sub(last.At) > 23*time.Hour
}
