package contract

import (
	"cmp"
	"crypto/hmac"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"
)

// HeaderSignaturePrevious carries an event's signature under the old secret,
// for seven days after a rotation.
const HeaderSignaturePrevious = "X-Supportroute-Signature-Previous"

// Event is the envelope of events/v1.
type Event struct {
	ID        string          `json:"id"`
	Type      string          `json:"type"`
	TenantID  string          `json:"tenant_id"`
	CreatedAt time.Time       `json:"created_at"`
	Data      json.RawMessage `json:"data"`
}

// ParseEvent reads an envelope. Refusing a delivery loses it for good, so this
// fails only if body is no JSON object: a member that cannot be read is left zero.
func ParseEvent(body []byte) (Event, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) != nil || members == nil {
		return Event{}, errors.New("the body is not a JSON object")
	}
	e := Event{Data: members["data"]}
	_ = json.Unmarshal(members["id"], &e.ID)
	_ = json.Unmarshal(members["type"], &e.Type)
	_ = json.Unmarshal(members["tenant_id"], &e.TenantID)
	_ = json.Unmarshal(members["created_at"], &e.CreatedAt)
	return e, nil
}

// SignEvent sets a delivery's timestamp and signature as Chargeless would.
func SignEvent(h http.Header, body []byte, secret string, now time.Time) {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	h.Set(HeaderTimestamp, timestamp)
	h.Set(HeaderSignature, digest(secret, timestamp+".", body))
}

// VerifyEvent reports why neither of h's signatures is a fresh signature of
// body under any of the secrets, or nil if one is.
func VerifyEvent(h http.Header, body []byte, secrets []string, now time.Time) error {
	timestamp, current, previous := h.Get(HeaderTimestamp), h.Get(HeaderSignature), h.Get(HeaderSignaturePrevious)
	if err := CheckFresh(timestamp, cmp.Or(current, previous), now); err != nil {
		return err
	}
	for _, secret := range secrets {
		if secret == "" { // Anyone could sign with it.
			continue
		}
		want := []byte(digest(secret, timestamp+".", body))
		if hmac.Equal([]byte(current), want) || hmac.Equal([]byte(previous), want) {
			return nil
		}
	}
	return errDigest
}
