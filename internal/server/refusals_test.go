package server

import "testing"

func TestKeyRefusals_LastUntilTheCallWorksAgain(t *testing.T) {
	t.Parallel()
	var k keyRefusals
	call := func(endpoint string, status int, want string) {
		t.Helper()
		k.answered(endpoint, status)
		if status == 401 || status == 403 {
			k.refused(endpoint, "refused")
		}
		if got := k.cause(); got != want {
			t.Errorf("after %d from %s: %q", status, endpoint, got)
		}
	}
	call("POST /v1/refunds", 403, "refused")
	call("GET /v1/charges", 200, "refused")
	call("POST /v1/refunds", 500, "refused")
	call("POST /v1/refunds", 200, "")
	call("GET /v1/events", 401, "refused")
	call("GET /v1/charges", 200, "")
}
