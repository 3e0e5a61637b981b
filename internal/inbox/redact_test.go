package inbox

import (
	"strings"
	"testing"
)

func TestRedact_StoresNoPersonalData(t *testing.T) {
	f := setup(t)
	f.config.Redact = true
	notification := " " + executed("e5", "a5", 5, false)
	for _, c := range []struct{ body, want string }{
		{
			`{"id":"e1","data":{"n":9007199254740993,"action":{"failure":{"message":"No."}},` + personal + `}}`,
			`{"data":{"action":{"failure":{"message":"No."}},"n":9007199254740993,"ticket":{"number":31}},"id":"e1"}`,
		},
		{`{"id":"e2","data":{"message":{"text":"private"},"new":[{"requester_name":"private"}]}}`, `{"data":{"new":[{}]},"id":"e2"}`},
		{`{"id":"e3","data":{"subject":"private"`, ``},
		{`{"id":"e4"} private`, ``},
		{`["private"]`, ``},
		{notification, notification},
	} {
		f.deliver(c.body, c.body)
		newest := f.store.redis.XRevRangeN(t.Context(), f.store.stream, "+", "-", 1).Val()
		equal(t, c.body, entryOf(newest[0]).body, c.want)
	}
	equal(t, "entries", f.stats().Entries, 6)
}

func TestRedact_ChangesNoStateAndNoAlert(t *testing.T) {
	plain := setup(t)
	redacting := setupOn(t, plain.server)
	redacting.config.Redact, redacting.store = true, newStore(plain.store.redis, "{other}")
	for _, f := range []*fixture{plain, redacting} {
		f.deliver(oneOfEach()...)
		f.drain()
	}
	equal(t, "open", redacting.open(), plain.open())
	equal(t, "actions", redacting.actions(at(0)), plain.actions(at(0)))
	equal(t, "alerts", redacting.alerts.texts, plain.alerts.texts)

	shown, err := redacting.Show(t.Context(), "e3")
	redacting.check(err)
	if strings.Contains(shown.Body, "private") || shown.TicketNumber != 31 {
		t.Errorf("got %+v", shown)
	}
}
