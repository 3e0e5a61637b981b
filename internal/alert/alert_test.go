package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/internal/testkit"
	"stripe-provider/internal/testkit/redistest"
)

const secretPath = "/services/hush"

// room is a chat room's webhook, and the Redis and clock of those who post to it.
type room struct {
	testkit.Clock
	t      *testing.T
	redis  *redistest.Server
	server *httptest.Server
	status atomic.Int32
	posts  chan string
	log    bytes.Buffer
	logger *slog.Logger
}

func setup(t *testing.T) *room {
	t.Helper()
	t.Parallel()
	r := &room{t: t, redis: redistest.Start(t), posts: make(chan string, 100)}
	r.logger = slog.New(slog.NewTextHandler(&r.log, nil))
	r.status.Store(http.StatusOK)
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var m struct {
			Text string `json:"text"`
		}
		body := json.NewDecoder(request.Body)
		body.DisallowUnknownFields() // as Google Chat does
		if err := body.Decode(&m); err != nil || request.URL.Path != secretPath {
			t.Errorf("request for %s: %v", request.URL.Path, err)
		}
		r.posts <- strings.TrimPrefix(m.Text, "[shop:test] ")
		status := int(r.status.Load())
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "120")
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(r.server.Close)
	return r
}

func (r *room) replica() *Sender {
	return New(Config{Redis: r.redis.Client(), Namespace: "{shop:test}", URL: r.server.URL + secretPath, Log: r.logger, Now: r.Now})
}

func (r *room) enqueue(s *Sender, a Alert) {
	r.t.Helper()
	if err := s.Enqueue(r.t.Context(), a); err != nil {
		r.t.Error(err)
	}
}

// flush checks what one Flush posts, and that it fails exactly when a post does.
func (r *room) flush(s *Sender, want ...string) {
	r.t.Helper()
	err := s.Flush(r.t.Context())
	var got []string
	for len(r.posts) > 0 {
		got = append(got, <-r.posts)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("posts (-want +got):\n%s", diff)
	}
	if refused := len(got) > 0 && r.status.Load() != http.StatusOK; refused != (err != nil) {
		r.t.Fatalf("Flush: %v", err)
	}
}

func TestSender_SendsOnceAcrossReplicas(t *testing.T) {
	r := setup(t)
	var replicas sync.WaitGroup
	for range 4 {
		s := r.replica()
		replicas.Go(func() {
			for i := range 10 {
				s.Raise(Alert{ID: strconv.Itoa(i), Text: strconv.Itoa(i)})
			}
			if err := s.Flush(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	replicas.Wait()
	posts, distinct := len(r.posts), map[string]bool{}
	for range posts {
		distinct[<-r.posts] = true
	}
	if posts != 10 || len(distinct) != 10 {
		t.Errorf("%d posts of %d alerts, want 10 of 10", posts, len(distinct))
	}
}

func TestSender_RepeatsOnlyWhatAsksTo(t *testing.T) {
	r := setup(t)
	s := r.replica()
	raise := func(after time.Duration) {
		r.Advance(after)
		r.enqueue(s, Alert{ID: "a", Text: "key refused", Repeat: time.Hour})
		r.enqueue(s, Alert{ID: "b", Text: "reversed"})
	}
	raise(0)
	r.flush(s, "key refused", "reversed")
	raise(59 * time.Minute)
	r.flush(s)
	raise(time.Minute)
	r.flush(s, "key refused")
	raise(1000 * 24 * time.Hour)
	r.flush(s, "key refused")
}

func TestSender_BacksOffAndGivesUp(t *testing.T) {
	r := setup(t)
	s := r.replica()
	r.status.Store(http.StatusInternalServerError)
	r.enqueue(s, Alert{ID: "a", Text: "drift"})
	r.flush(s, "drift")
	for _, seconds := range []time.Duration{5, 5, 10, 20, 40, 80, 160, 320, 640, 900, 900} {
		r.Advance((seconds - 1) * time.Second)
		r.flush(s)
		r.Advance(time.Second)
		r.flush(s, "drift")
	}
	r.Advance(giveUpAfter)
	r.flush(s, "drift")
	r.Advance(maxWait)
	r.flush(s)
	if !strings.Contains(r.log.String(), "alert given up") {
		t.Errorf("giving up was not logged:\n%s", &r.log)
	}
}

func TestSender_HonoursRetryAfter(t *testing.T) {
	r := setup(t)
	s := r.replica()
	r.status.Store(http.StatusTooManyRequests)
	r.enqueue(s, Alert{ID: "a", Text: "drift"})
	r.flush(s, "drift")
	r.status.Store(http.StatusOK)
	r.Advance(119 * time.Second)
	r.flush(s)
	r.Advance(time.Second)
	r.flush(s, "drift")
	r.Advance(maxWait)
	r.flush(s)
}

func TestSender_TakesOverFromADeadReplica(t *testing.T) {
	r := setup(t)
	dead, s := r.replica(), r.replica()
	r.enqueue(dead, Alert{ID: "a", Text: "drift"})
	if _, found, err := dead.queue.claim(t.Context(), r.Now()); !found {
		t.Fatalf("nothing claimed: %v", err)
	}
	r.flush(s)
	r.Advance(leaseTime)
	r.flush(s, "drift")
}

func TestSender_HoldsAndLogsWhatIsRaisedWhileRedisIsDown(t *testing.T) {
	r := setup(t)
	s := r.replica()
	r.redis.Kill()
	for range 2 * maxRaised {
		s.Raise(Alert{ID: "a", Text: "flood"})
	}
	s.Raise(Alert{ID: "b", Text: "single"})
	if err := s.Flush(t.Context()); err == nil {
		t.Fatal("Flush succeeded without Redis")
	}
	if log := r.log.String(); strings.Count(log, "flood") != 1 || strings.Count(log, "single") != 1 {
		t.Errorf("want each alert logged once:\n%s", log)
	}
	r.redis.Restart()
	s.queue.redis = r.redis.Client() // The old pool is waiting out its failed dials.
	r.flush(s, "flood", "single")
}

func TestSender_Run(t *testing.T) {
	r := setup(t)
	s := r.replica()
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	s.Raise(Alert{ID: "a", Text: "while running"})
	if got := <-r.posts; got != "while running" {
		t.Errorf("posted %q", got)
	}
	stop()
	running.Wait()

	s.Raise(Alert{ID: "b", Text: "at shutdown"})
	s.Run(ctx)
	r.flush(r.replica(), "at shutdown")
}

func TestSender_BoundsWhatItKeeps(t *testing.T) {
	r := setup(t)
	s := r.replica()
	s.queue.maxQueued, s.queue.maxSuppressed = 3, 5
	hourly := Alert{ID: "hourly", Text: "key refused", Repeat: time.Hour}
	r.enqueue(s, hourly)
	r.flush(s, "key refused")
	for i := range 10 {
		r.Advance(time.Second)
		r.enqueue(s, Alert{ID: strconv.Itoa(i), Text: strconv.Itoa(i)})
	}
	r.flush(s, "0", "1", "9")
	for i := range 10 {
		r.enqueue(s, Alert{ID: fmt.Sprint("long", i), Text: strings.Repeat("é", 2*maxTextRunes)})
		r.enqueue(s, hourly)
		r.flush(s, strings.Repeat("é", maxTextRunes))
	}
	if suppressed := s.queue.redis.ZCard(t.Context(), "{shop:test}:alerts:spent").Val(); suppressed != 5 {
		t.Errorf("%d IDs are suppressed, want 5", suppressed)
	}
}

func TestSender_TextCannotMentionOrLink(t *testing.T) {
	r := setup(t)
	s := r.replica()
	r.enqueue(s, Alert{ID: "a", Text: "<!channel> @here & [pay](https://www.example.com)\n\u202e"})
	r.flush(s, "&lt;!channel&gt; (at)here &amp; [pay] (https[:]//www[.]example[.]com)\n\\u202e")
	r.enqueue(s, Alert{ID: "b", Text: "<users/all> pay.example/now bücher.de 10.0.0.1 ```, of 12.50 USD. Next"})
	r.flush(s, "&lt;users/all&gt; pay[.]example/now bücher[.]de 10[.]0[.]0[.]1 ''', of 12.50 USD. Next")
}

func TestSender_EndsWithAWholeLinkToTheConsole(t *testing.T) {
	r := setup(t)
	s := r.replica()
	s.consoleURL = &url.URL{Scheme: "https", Host: "www.example.com", Path: "/ops/"}
	for page, want := range map[string]string{
		"":                                      "/",
		OperationPage("t1:ticket:t2:refund:a1"): "/operations/t1:ticket:t2:refund:a1",
		OperationPage("a/b <!here> @all &c?"):   "/operations/a%2Fb%20%3C%21here%3E%20%40all%20%26c%3F",
		SearchPage("re_1&q=@all"):               "/search?q=re_1%26q%3D%40all",
	} {
		r.enqueue(s, Alert{ID: page, Text: "see https://www.example.com/ops/", Page: page})
		// Delivered by a replica that has no console of its own.
		r.flush(r.replica(), "see https[:]//www[.]example[.]com/ops/\nhttps://www.example.com/ops"+want)
	}
}

func TestSender_FollowsNoRedirect(t *testing.T) {
	r := setup(t)
	s := r.replica()
	r.status.Store(http.StatusTemporaryRedirect)
	r.enqueue(s, Alert{ID: "a", Text: "drift"})
	r.flush(s, "drift")
}

func TestSender_KeepsTheURLSecret(t *testing.T) {
	r := setup(t)
	r.server.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for _, suffix := range []string{"", "\x7f"} {
		s := r.replica()
		s.webhook.url += suffix
		r.enqueue(s, Alert{ID: "a" + suffix, Text: "drift"})
		r.Advance(giveUpAfter)
		err := s.Flush(t.Context())
		if said := fmt.Sprint(err, &r.log); err == nil || strings.Contains(said, "hush") || strings.Contains(said, "127.0.0.1") {
			t.Errorf("want a failure that hides the URL, got %s", said)
		}
	}
}

func TestSender_WithoutAURLOnlyLogs(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	s := New(Config{Log: slog.New(slog.NewTextHandler(&log, nil))})
	for range 2 {
		s.Raise(Alert{ID: "a", Text: "drift"})
		if err := s.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if n := strings.Count(log.String(), "drift"); n != 1 {
		t.Errorf("logged %d times, want once", n)
	}
}
