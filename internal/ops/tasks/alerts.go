package tasks

import (
	"fmt"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/explain"
)

// alerts returns those that a check at Stripe calls for. The ledger raises its own
// for what it notices. Each has an id that is sent once, so any check may raise it again.
func (v *visit) alerts() (alerts []alert.Alert) {
	if !v.checked() {
		return nil
	}
	for key, e := range v.file.Entries {
		r, told := v.records[key], v.told[key]
		if e.Task == nil || r.State == "" {
			continue
		}
		raise := func(id, news string) { alerts = append(alerts, alert.OfOperation(id, "The", news, r, told)) }
		waited := e.Waited || e.Task.Code == contract.PaymentPending && v.isRefund() || e.Task.Code == contract.DisputeOpen
		switch cause := e.Task.Cause; {
		case e.Reopened > 0:
			raise(fmt.Sprint("reopened:", e.Reopened, ":", cause), "needs a person again")
		case cause == explain.Disputed, cause == explain.LateSuccess, cause == explain.Slow:
			raise(string(cause), "needs a person")
		}
		if cause := e.Task.Cause; waited && !told.Waiting && (cause == explain.Guarded || cause == explain.Failed) {
			raise("ready", "no longer has to wait, and can now be done. Open it before you act, since someone else may be quicker")
		}
	}
	return alerts
}

// leaveAlerts has a server check the subject soon, if an alert is called for. Only
// a server knows where alerts go.
func (v *visit) leaveAlerts() {
	if len(v.alerts()) > 0 {
		v.dueBy(v.now().Add(30 * time.Second))
	}
}

// overdueAfter is the age from which the daily alert counts a task.
const overdueAfter = 2 * day

func overdueAlert(count int64, now time.Time) alert.Alert {
	return alert.Alert{
		ID: "overdue-tasks:" + now.Format(time.DateOnly), Page: "/tasks", Repeat: 2 * day,
		Text: fmt.Sprintf("Tasks that have waited for a person for over two days: %d. See: stripe-provider tasks list", count),
	}
}
