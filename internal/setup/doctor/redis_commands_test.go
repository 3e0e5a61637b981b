package doctor

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"stripe-provider/internal/server/redisconn"
	"stripe-provider/internal/testkit/redistest"
)

const repository = "../../.."

// commandsInSource finds each command in a script, and each call of go-redis's method for one.
func commandsInSource(t *testing.T) map[string]bool {
	t.Helper()
	// What go-redis sends for a script, a transaction and a connection.
	used := map[string]bool{"eval": true, "evalsha": true, "watch": true, "unwatch": true, "ping": true}
	variants := regexp.MustCompile(`^(set)nx$|^(zadd)(?:gt|lt|xx|nx)$|^(zrange)args$|^(x(?:rev)?range)n$|^(\w+)withscores$`)
	source := os.DirFS(repository)
	if err := fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		if !regexp.MustCompile(`^(cache|idem|internal|cmd)/.*\.(go|lua)$`).MatchString(path) || regexp.MustCompile(`_test\.go|testkit|verify|stripesim`).MatchString(path) {
			return err
		}
		text, err := fs.ReadFile(source, path)
		for _, call := range regexp.MustCompile(`redis\.p?call(?:\(|, )'(\w+)'`).FindAllSubmatch(text, -1) {
			used[strings.ToLower(string(call[1]))] = true
		}
		for _, call := range regexp.MustCompile(`\b(?:[Rr]edis|client|node|p|pipe|tx|to)\.([A-Z]\w+)\((?:ctx|context\.|after)`).FindAllSubmatch(text, -1) {
			if _, isCommand := reflect.TypeFor[redis.Cmdable]().MethodByName(string(call[1])); isCommand && !strings.Contains(string(call[1]), "Pipeline") {
				used[variants.ReplaceAllString(strings.ToLower(string(call[1])), "$1$2$3$4$5")] = true
			}
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return used
}

func TestRedisCommands_AreThoseOfTheSourceAndOfTheManualsACL(t *testing.T) {
	t.Parallel()
	listed := slices.Sorted(maps.Keys(redisCommands))
	if used := slices.Sorted(maps.Keys(commandsInSource(t))); !slices.Equal(used, listed) {
		t.Errorf("the source uses\n%v\nand doctor checks\n%v", used, listed)
	}
	var allowed []string
	for _, word := range redistest.ManualsACL(t, repository) {
		if name, found := strings.CutPrefix(word, "+"); found && name != "multi" && name != "exec" {
			allowed = append(allowed, name)
		}
	}
	if slices.Sort(allowed); !slices.Equal(allowed, listed) {
		t.Errorf("the manual allows\n%v\nand doctor checks\n%v", allowed, listed)
	}
}

func TestRedisCommands_NamesWhatTheUserLacksAndChangesNothing(t *testing.T) {
	t.Parallel()
	for rules, want := range map[string][]string{
		"":                     nil,
		"-time -xadd -evalsha": {"fail: The Redis user may not run: EVALSHA, TIME, XADD"},
		"-info":                {"warn: The Redis user may not run: INFO"},
		"-ping":                {"fail: The Redis user may not run: PING"},
		"-multi":               {"fail: The Redis user may not run: MULTI"},
		"-exec":                {"It needs MULTI and EXEC too"},
		"resetkeys ~other:*":   {"fail: The Redis user may not run: DECRBY, DEL, EXISTS"},
	} {
		server := redistest.StartReal(t, "user "+strings.Join(redistest.ManualsACL(t, repository), " ")+" "+rules)
		client, err := redisconn.Open("redis://stripe-provider:PASSWORD@"+server.Addr, redisconn.Standalone, nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, reachable := Redis(t.Context(), client, "{stripe-provider:live}", 0); !reachable {
			t.Errorf("%s: Redis counts as unreachable", rules)
		}
		wantTrouble(t, []Finding{RedisCommands(t.Context(), client, "{stripe-provider:live}")}, want...)
		if keys := server.Client().DBSize(t.Context()).Val(); keys != 0 {
			t.Errorf("%s: %d keys were written", rules, keys)
		}
	}
}

func TestRedis_NamesWhatAClustersUserLacks(t *testing.T) {
	t.Parallel()
	server := redistest.StartReal(t, "cluster-enabled yes", fmt.Sprint("cluster-port ", redistest.FreePort(t)), "user "+strings.Join(redistest.ManualsACL(t, repository), " "))
	client, err := redisconn.Open("redis://stripe-provider:PASSWORD@"+server.Addr, redisconn.Cluster, nil)
	if err != nil {
		t.Fatal(err)
	}
	findings, _ := Redis(t.Context(), client, "{stripe-provider:live}", 0)
	wantTrouble(t, findings, "allow the Redis user CLUSTER SLOTS")
}

func TestSkipVerifyIsSeenInEveryMode(t *testing.T) {
	t.Parallel()
	for mode, query := range map[redisconn.Mode]string{redisconn.Standalone: "", redisconn.Sentinel: "&master_name=m", redisconn.Cluster: ""} {
		for value, want := range map[string]bool{"true": true, "false": false} {
			client, err := redisconn.Open("rediss://127.0.0.1:1?skip_verify="+value+query, mode, nil)
			if err == nil && skipsVerification(client) != want || err != nil && mode == redisconn.Standalone {
				t.Errorf("%s with skip_verify=%s: %v", mode, value, err)
			}
		}
	}
}

func TestAlerts_WarnsWithoutAWebhook(t *testing.T) {
	t.Parallel()
	wantTrouble(t, []Finding{Alerts(""), Alerts("https://hooks.example.com/hunter2")}, "warn: There is nowhere to send alerts")
}
