package release_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestTasks_AreAdoptedFromTheRelease(t *testing.T) {
	t.Parallel()
	m, old := newMerchant(t), released(t)
	replica := m.serve(old).awaitLedger()
	reverse := func(key string) {
		charge := m.charge()
		replica.expect(refund(key, charge, 100), http.StatusOK, "succeeded")
		m.stripe.SetRefundStatus(m.stripe.Refunds(charge)[0].ID, "failed")
		replica.awaitOperation(key, "reversed_at")
	}
	reverse("noted-before")
	m.mustCommand(old, "operations note noted-before paid")
	reverse("noted-after")
	m.mustCommand(current(t), "operations note noted-after looking")

	upgraded := m.serve(current(t)).awaitLedger()
	m.mustCommand(old, "pause")
	replica.expect(refund("beside", m.charge(), 100), http.StatusUnprocessableEntity, "merchant_hold")
	eventually(t, "the task of a key that the release refused", func() bool { return strings.Contains(upgraded.metrics(), `open_tasks{kind="refused"} 1`) })
	list := m.mustCommand(current(t), "tasks list")
	if !strings.Contains(list, "noted-after") || !strings.Contains(list, "were paused") || strings.Contains(list, "noted-before") {
		t.Errorf("the tasks are:\n%s", list)
	}

	m.mustCommand(current(t), "tasks close beside --outcome done --reason paid")
	if shown := m.mustCommand(old, "operations show beside"); !strings.Contains(shown, "close") {
		t.Errorf("the release shows:\n%s", shown)
	}
}
