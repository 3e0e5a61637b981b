package contract

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestValidRef(t *testing.T) {
	t.Parallel()
	for ref, want := range map[string]bool{
		"gp.4031-2290": true, "a:b_c": true, "123456789012": true, strings.Repeat("a", 128): true,
		"00000000-0000-0000-0000-000000000000": true,
		"":                                     false, "1234567890123": false, "#1001": false, "a b": false, "é": false,
		strings.Repeat("a", 129): false,
	} {
		if ValidRef(ref) != want {
			t.Errorf("ValidRef(%q) = %t", ref, !want)
		}
	}
}

func TestValidKey(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]bool{
		"a b/~%": true, strings.Repeat("k", 255): true,
		"": false, " a": false, "a\tb": false, "é": false, strings.Repeat("k", 256): false,
	} {
		if ValidKey(key) != want {
			t.Errorf("ValidKey(%q) = %t", key, !want)
		}
	}
}

func TestError_StatusAndRetryableFollowTheCode(t *testing.T) {
	t.Parallel()
	for code, want := range map[Code]struct {
		status    int
		retryable bool
	}{
		InvalidRequest: {400, false}, CredentialsRejected: {401, false}, NotFound: {404, false},
		IdempotencyConflict: {409, false}, InProgress: {409, true}, AlreadyRefunded: {422, false},
		MerchantHold: {422, false}, "x_own": {422, false}, RateLimited: {429, true},
		InternalError: {500, true}, Unavailable: {503, true},
	} {
		body, err := json.Marshal(&Error{code, strings.Repeat("é", 501)})
		envelope := fmt.Sprintf(`{"error":{"code":%q,"message":%q,"retryable":%t}}`, code, strings.Repeat("é", 500), want.retryable)
		if err != nil || string(body) != envelope || code.Status() != want.status {
			t.Errorf("%s: %d %s, %v", code, code.Status(), body, err)
		}
	}
}
