package release_test

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// operator runs the commands of docs/backup.md exactly as they are written.
type operator struct {
	*merchant
	build build
	dir   string
}

func newOperator(t *testing.T, settings ...string) operator {
	t.Helper()
	return operator{newMerchant(t, settings...), current(t), t.TempDir()}
}

func (o operator) follow(heading string) {
	o.t.Helper()
	page, err := os.ReadFile(repository + "/docs/backup.md")
	must(o.t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, commands, _ := strings.Cut(section, "```sh\n")
	commands, _, found := strings.Cut(commands, "```")
	if !found {
		o.t.Fatalf("docs/backup.md has no commands under %q", heading)
	}
	host, port, err := net.SplitHostPort(o.redis.Addr)
	must(o.t, err)
	shell := exec.Command("sh", "-euc", commands)
	shell.Dir = o.dir
	shell.Env = append(o.environment(o.build), "PATH="+filepath.Dir(o.build.binary)+":"+os.Getenv("PATH"),
		"REDIS_HOST="+host, "REDIS_PORT="+port, "REDIS_DIR="+o.redis.Dir)
	if out, err := shell.CombinedOutput(); err != nil {
		o.t.Fatalf("%s: %v\n%s", heading, err, out)
	}
}

func TestBackup_RestoresWithNoRepair(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		writer         func(*testing.T) build
		restartReplica bool
	}{
		"the replica stays up":     {current, false},
		"the replica restarts too": {current, true},
		"the release's backup":     {released, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, "REFUND_DAILY_LIMIT=USD:1000")
			r := o.serve(c.writer(t)).awaitLedger()
			before, refused, after := refund("before", o.charge(), 400), refund("refused", "ch_none", 100), refund("after", o.charge(), 400)
			r.expect(before, http.StatusOK, succeeded)
			r.expect(refused, http.StatusNotFound, "not_found")
			r.deliver("event-1", "ticket.handed_to_team", handoffEvent)
			o.follow("Back up")
			r.expect(after, http.StatusOK, succeeded)
			r.expect(refund("refused-after", "ch_none", 100), http.StatusNotFound, "not_found")

			if c.restartReplica {
				r.stop()
			}
			o.redis.Kill()
			o.follow("Restore")
			o.redis.Restart()
			if c.restartReplica {
				r = o.serve(o.build)
			}

			eventually(t, "the refund made since the backup is known", func() bool {
				answer := r.call(poll("after"))
				if answer.status != http.StatusServiceUnavailable && !strings.Contains(answer.body, succeeded) {
					t.Fatalf("a key that ran was answered %d %s", answer.status, answer.body)
				}
				return answer.status == http.StatusOK
			})
			r.awaitLedger()
			eventually(t, "an alert says that writes were lost", func() bool { return r.alerted("Redis has lost writes") })
			o.follow("After a loss of Redis")

			// These two show that the data is the backup's: no stamp restores a refusal.
			r.expect(poll("refused"), http.StatusOK, "x_not_found")
			r.expect(poll("refused-after"), http.StatusOK, `"status":"unknown"`)
			o.mustCommand(o.build, "events show event-1")
			r.expect(before, http.StatusOK, succeeded)
			r.expect(after, http.StatusOK, succeeded)
			r.expect(refund("over", o.charge(), 400), http.StatusUnprocessableEntity, "x_daily_limit")
			if got := o.stripe.AllRefunds(); len(got) != 2 {
				t.Errorf("Stripe holds %+v", got)
			}

			// What was restored is now in Redis's own append-only file.
			o.redis.Kill()
			o.redis.Restart()
			r.awaitOperation("refused", "x_not_found")
			r.awaitOperation("over", "x_daily_limit")
		})
	}
}

// The page's warning, and the reason for its commands.
func TestBackup_RedisIgnoresADumpFile(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	must(t, o.redis.Client().Set(t.Context(), "key", "value", 0).Err())
	o.follow("Back up")

	fresh := startRedis(t)
	fresh.Kill()
	must(t, run(fresh.Dir, "sh", "-euc", `rm -r appendonly*; cp "$0" dump.rdb`, filepath.Join(o.dir, "ledger.rdb")))
	fresh.Restart()
	if keys, err := fresh.Client().DBSize(t.Context()).Result(); keys != 0 || err != nil {
		t.Errorf("Redis started with %d keys: %v", keys, err)
	}

	o.redis = fresh
	fresh.Kill()
	o.follow("Restore")
	fresh.Restart()
	if value, err := fresh.Client().Get(t.Context(), "key").Result(); value != "value" {
		t.Errorf("after the page's commands, Redis holds %q: %v", value, err)
	}
}
