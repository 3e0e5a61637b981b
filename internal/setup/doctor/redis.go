package doctor

import (
	"context"
	"crypto/tls"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Redis checks that the server holding namespace will keep what it is given, and
// has room for that many bytes of events. It also reports whether it answered.
// It asks INFO, since managed Redis blocks CONFIG.
func Redis(ctx context.Context, client redis.UniversalClient, namespace string, eventBytes int64) (findings []Finding, reachable bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	node, err := primary(ctx, client, namespace)
	if err == nil {
		if err = node.Ping(ctx).Err(); redis.IsPermissionError(err) { // RedisCommands names the command
			err = nil
		}
	}
	if err != nil {
		return []Finding{{Fail, "redis", "Redis does not answer: " + err.Error(), connectionFix(err)}}, false
	}
	// A server that refuses INFO shows no field, which durability and eviction warn of.
	info := redis.NewInfoCmd(ctx, "info")
	_ = node.Process(ctx, info)
	findings = []Finding{{OK, "redis", "Redis answers", ""}, durability(info), eviction(info)}

	if version := info.Item("Server", "redis_version"); tooOld(version) {
		findings = append(findings, Finding{Fail, "redis", "This Redis is version " + version + ", and 6.2 or later is needed", "Upgrade it, or use another Redis."})
	} else if version != "" {
		findings[0].Message += ", and is version " + version
	}
	if skipsVerification(client) {
		findings = append(findings, Finding{
			Warn, "redis", "REDIS_URL has skip_verify, so anyone on the network path could pose as Redis, and read or change the ledger",
			"Take skip_verify out. If Redis's certificate comes from a private authority, set REDIS_CA_FILE.",
		})
	}
	if info.Item("Replication", "role") == "slave" {
		findings = append(findings, Finding{Fail, "redis", "This Redis is a replica", "Point REDIS_URL at the primary, or use REDIS_MODE=sentinel."})
	}
	if _, clustered := client.(*redis.ClusterClient); !clustered && info.Item("Cluster", "cluster_enabled") == "1" {
		findings = append(findings, Finding{Fail, "redis", "This Redis is part of a Cluster", "Set REDIS_MODE=cluster."})
	}
	used, _ := strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
	switch limit, _ := strconv.ParseInt(info.Item("Memory", "maxmemory"), 10, 64); {
	case limit == 0:
	case used >= limit:
		findings = append(findings, Finding{Fail, "redis", "Redis is full, so no operation can be stored", "Raise maxmemory."})
	case used > limit/10*8:
		findings = append(findings, Finding{Warn, "redis", "Redis is over 80% of its maxmemory", "Raise maxmemory."})
	case eventBytes > limit/2:
		findings = append(findings, Finding{Warn, "redis", "Events may take over half of Redis's maxmemory, which the ledger needs", "Raise maxmemory, or lower EVENTS_MAX_BYTES."})
	}
	if evicted := info.Item("Stats", "evicted_keys"); evicted != "" && evicted != "0" {
		findings = append(findings, Finding{Warn, "redis", "Redis has evicted " + evicted + " keys", "The server restores what executed. Set `maxmemory-policy noeviction`."})
	}
	return append(findings, redisClock(ctx, node)), true
}

// redisClock matters because Redis dates a key's receipt, which the guards compare with Stripe's times.
func redisClock(ctx context.Context, node redis.UniversalClient) Finding {
	const fix = "Turn on NTP on both machines. The guards allow a minute between Redis's clock and Stripe's."
	theirs, err := node.Time(ctx).Result()
	skew := time.Since(theirs).Truncate(time.Second).Abs()
	switch message := fmt.Sprintf("Redis's clock is %s from this one", skew); {
	case err != nil:
		return Finding{Warn, "clock", "Redis does not give its time: " + err.Error(), "Allow its user the command TIME."}
	case skew > time.Minute:
		return Finding{Fail, "clock", message, fix}
	case skew > 20*time.Second:
		return Finding{Warn, "clock", message, fix}
	default:
		return Finding{OK, "clock", message, ""}
	}
}

func connectionFix(err error) string {
	// By text, since go-redis does not wrap the error in every mode.
	switch text := err.Error(); {
	case strings.Contains(text, "NOPERM"):
		return "On a Cluster, allow the Redis user CLUSTER SLOTS and COMMAND too."
	case strings.Contains(text, "x509: certificate signed by unknown authority"):
		return "Set REDIS_CA_FILE to the certificate of the authority that signed this Redis's."
	case strings.Contains(text, "x509: "):
		return "Check that every node's certificate is current and names the host in REDIS_URL, and that REDIS_CA_FILE is set for a private authority."
	default:
		return "Check REDIS_URL and REDIS_MODE, and that Redis is running."
	}
}

// tooOld reports a version before 6.2, which brought LMOVE, ZRANGE BYLEX and exclusive stream ranges.
func tooOld(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && (major < 6 || major == 6 && minor < 2)
}

func primary(ctx context.Context, client redis.UniversalClient, namespace string) (redis.UniversalClient, error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, namespace)
	}
	return client, nil
}

func durability(info *redis.InfoCmd) Finding {
	const fix = "Set `appendonly yes` and `appendfsync always`, or turn on your provider's persistence. If it has none, add a replica and back up daily."
	replicas := info.Item("Replication", "connected_slaves")
	switch aof := info.Item("Persistence", "aof_enabled"); {
	case aof == "":
		return Finding{Warn, "redis", "Redis does not say whether it is append-only. If it refuses INFO, a restart or failover is also noticed late", "Allow INFO, or ask its provider. " + fix}
	case aof == "1" && info.Item("Persistence", "aof_last_write_status") == "err":
		return Finding{Fail, "redis", "Redis cannot write its append-only file", "Free or fix its disk."}
	case aof == "1":
		return Finding{OK, "redis", "Redis is append-only (INFO does not show appendfsync, which should be `always`)", ""}
	case replicas != "" && replicas != "0":
		return Finding{Warn, "redis", "Redis is not append-only, so only its replicas keep the ledger. " + costOfLoss, fix}
	default:
		return Finding{Warn, "redis", "Redis is not append-only, so a restart can lose the ledger. " + costOfLoss, fix}
	}
}

const costOfLoss = "What ran in the last 30 days is then restored from Stripe. Refusals, operations in doubt, notes, events and closed tasks are not, " +
	"so a refused request could be decided again, and your team would have to look for what is still owed"

func skipsVerification(client redis.UniversalClient) bool {
	var config *tls.Config
	switch client := client.(type) {
	case *redis.Client:
		config = client.Options().TLSConfig
	case *redis.ClusterClient:
		config = client.Options().TLSConfig
	}
	return config != nil && config.InsecureSkipVerify
}

func eviction(info *redis.InfoCmd) Finding {
	const fix = "Set `maxmemory-policy noeviction`, and keep caches in another Redis."
	switch policy := info.Item("Memory", "maxmemory_policy"); policy {
	case "noeviction":
		return Finding{OK, "redis", "Redis never evicts (noeviction)", ""}
	case "":
		return Finding{Warn, "redis", "Redis does not say whether it evicts", "Ask its provider. " + fix}
	default:
		return Finding{Fail, "redis", "Redis may evict the ledger's records (" + policy + ")", fix}
	}
}
