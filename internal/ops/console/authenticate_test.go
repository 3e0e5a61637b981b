package console

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestAuthenticator_SlowsGuessesAndLocksNobodyOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newAuthenticator(users, slog.New(slog.DiscardHandler))
		for a.place("olga") == a.place("vic") || a.place("nobody") == a.place("olga") || a.place("nobody") == a.place("vic") {
			a = newAuthenticator(users, slog.New(slog.DiscardHandler))
		}
		handler := &door{passwords: a, next: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
		want := func(name, password string, status int, wait time.Duration) {
			t.Helper()
			request, answer, began := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder(), time.Now()
			if name != "" {
				request.SetBasicAuth(name, password)
			}
			handler.ServeHTTP(answer, request)
			if answer.Code != status || time.Since(began) != wait {
				t.Fatalf("%s:%s got %d after %s, want %d after %s", name, password, answer.Code, time.Since(began), status, wait)
			}
		}
		for range 20 {
			want("", "", http.StatusUnauthorized, 0)
		}
		for n := range time.Duration(100) {
			want("olga", users[1].Password, http.StatusUnauthorized, min(n*delayStep, maxDelay))
			want("nobody", "", http.StatusUnauthorized, min(n*delayStep, maxDelay))
		}
		want("vic", users[1].Password, http.StatusOK, 0)
		want("olga", users[0].Password, http.StatusOK, maxDelay)
		want("olga", users[0].Password, http.StatusOK, 0)
		time.Sleep(forgetAfter)
		want("nobody", "", http.StatusUnauthorized, 0)
	})
}
