package release_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"stripe-provider/internal/testkit/redistest"
)

// The archive's binary runs as the Redis user of the manual, who may do no more than is needed.
func TestArchive_ServesARefundFromAnotherFolder(t *testing.T) {
	t.Parallel()
	must(t, readTree())
	dist, elsewhere := t.TempDir(), t.TempDir()
	must(t, run(repository, "go", "run", "./deploy/dist", "-out", dist))
	name := "stripe-provider_0.3.0_" + runtime.GOOS + "_" + runtime.GOARCH
	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	must(t, err)
	if checksums, _ := os.ReadFile(filepath.Join(dist, "checksums.txt")); string(checksums) != fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name) {
		t.Errorf("checksums.txt holds %q", checksums)
	}
	must(t, run(elsewhere, "tar", "-xzf", filepath.Join(dist, name+".tar.gz")))
	unpacked := build{name: "archive", binary: filepath.Join(elsewhere, name, "stripe-provider")}
	t.Run("has the manual and the deployment files", func(t *testing.T) {
		for _, file := range []string{"LICENSE", "docs/go-live.md", "deploy/redis.conf", "deploy/systemd/stripe-provider.service"} {
			_, err := os.Stat(filepath.Join(elsewhere, name, file))
			must(t, err)
		}
	})

	m := newMerchant(t, "GUEST_CHARGES=true", "REFUND_DAILY_LIMIT=USD:1000", "CONSOLE_PATH=/console", "CONSOLE_OPERATORS=olga:0123456789abcdef")
	admin, rules := m.redis.Client(), redistest.ManualsACL(t, repository)
	must(t, admin.ACLSetUser(t.Context(), rules[0], rules[1:]...).Err())
	m.settings = append(m.settings, "REDIS_URL=redis://stripe-provider:PASSWORD@"+m.redis.Addr)
	if version := m.mustCommand(unpacked, "version"); !strings.HasPrefix(version, "stripe-provider 0.3.0,") {
		t.Errorf("version says %q", version)
	}
	r, charge := m.serve(unpacked).awaitLedger(), m.charge()
	r.expect(refund("paid", charge, 100), http.StatusOK, "succeeded")
	r.expect(refund("refused", charge, 1000), http.StatusUnprocessableEntity, "x_daily_limit")
	r.expect(cancel("cancelled", m.subscription(), true), http.StatusOK, "succeeded")
	if refunds := m.stripe.Refunds(charge); len(refunds) != 1 {
		t.Errorf("Stripe holds %+v", refunds)
	}

	r.deliver("e1", "ticket.handed_to_team", `{"ticket_id":"t1","ticket":{"number":7,"requester_email":"ann@example.com"}}`)
	r.awaitEvents()
	eventually(t, "the refusal is a task", func() bool { return strings.Contains(m.mustCommand(unpacked, "tasks list"), "refused") })
	for _, line := range []string{
		"doctor", "find " + charge, "report", "operations list", "operations note paid hello", "tasks close refused --outcome not-owed --reason test",
		"events list --open", "reconcile", "pause", "resume", "erase ann@example.com",
	} {
		m.mustCommand(unpacked, line)
	}
	for _, page := range []string{"/", "/tasks", "/operations", "/operations/paid", "/search?q=7", "/handoffs", "/drift"} {
		if got := r.send(http.MethodGet, "http://olga:0123456789abcdef@"+r.addr+"/console"+page, nil, ""); got.status != http.StatusOK {
			t.Errorf("%s answered %d", page, got.status)
		}
	}
	r.stop()
	for _, denied := range admin.ACLLog(t.Context(), 100).Val() {
		if !strings.HasPrefix(denied.Object, "client") { // go-redis only offers its name
			t.Errorf("Redis denied %+v", denied)
		}
	}
}
