package doctor

import (
	"context"
	"strconv"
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
		err = node.Ping(ctx).Err()
	}
	if err != nil {
		return []Finding{{Fail, "redis", "Redis does not answer: " + err.Error(), "Check REDIS_URL and REDIS_MODE, and that Redis is running."}}, false
	}
	// A server that refuses INFO shows no field, which is warned of below.
	info := redis.NewInfoCmd(ctx, "info")
	_ = node.Process(ctx, info)
	findings = []Finding{{OK, "redis", "Redis answers", ""}, durability(info), eviction(info)}

	if info.Item("Replication", "role") == "slave" {
		findings = append(findings, Finding{Fail, "redis", "This Redis is a replica", "Point REDIS_URL at the primary, or use REDIS_MODE=sentinel."})
	}
	if _, clustered := client.(*redis.ClusterClient); !clustered && info.Item("Cluster", "cluster_enabled") == "1" {
		findings = append(findings, Finding{Fail, "redis", "This Redis is part of a Cluster", "Set REDIS_MODE=cluster."})
	}
	used, _ := strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
	switch most, _ := strconv.ParseInt(info.Item("Memory", "maxmemory"), 10, 64); {
	case most == 0:
	case used >= most:
		findings = append(findings, Finding{Fail, "redis", "Redis is full, so no key can be stored", "Raise maxmemory."})
	case used > most/10*8:
		findings = append(findings, Finding{Warn, "redis", "Redis is over 80% of its maxmemory", "Raise maxmemory."})
	case eventBytes > most/2:
		findings = append(findings, Finding{Warn, "redis", "Events may take over half of Redis's maxmemory, which the ledger needs", "Raise maxmemory, or lower EVENTS_MAX_BYTES."})
	}
	if evicted := info.Item("Stats", "evicted_keys"); evicted != "" && evicted != "0" {
		findings = append(findings, Finding{Warn, "redis", "Redis has evicted " + evicted + " keys", "Run `stripe-provider reconcile --repair`."})
	}
	return findings, true
}

func primary(ctx context.Context, client redis.UniversalClient, namespace string) (redis.UniversalClient, error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, namespace)
	}
	return client, nil
}

func durability(info *redis.InfoCmd) Finding {
	const mend = "Set `appendonly yes` and `appendfsync always`."
	replicas := info.Item("Replication", "connected_slaves")
	switch aof := info.Item("Persistence", "aof_enabled"); {
	case aof == "":
		return Finding{Warn, "redis", "Redis does not say whether it is append-only", "Ask its provider. " + mend}
	case aof == "1" && info.Item("Persistence", "aof_last_write_status") == "err":
		return Finding{Fail, "redis", "Redis cannot write its append-only file", "Free or mend its disk."}
	case aof == "1":
		return Finding{OK, "redis", "Redis is append-only (INFO does not show appendfsync, which should be `always`)", ""}
	case replicas != "" && replicas != "0":
		return Finding{Warn, "redis", "Redis is not append-only, so only its replicas keep the ledger", mend}
	default:
		return Finding{Fail, "redis", "Redis is not append-only, so a restart loses refusals and keys in doubt", mend}
	}
}

func eviction(info *redis.InfoCmd) Finding {
	const mend = "Set `maxmemory-policy noeviction`, and keep caches in another Redis."
	switch policy := info.Item("Memory", "maxmemory_policy"); policy {
	case "noeviction":
		return Finding{OK, "redis", "Redis never evicts (noeviction)", ""}
	case "":
		return Finding{Warn, "redis", "Redis does not say whether it evicts", "Ask its provider. " + mend}
	default:
		return Finding{Fail, "redis", "Redis may evict the ledger's records (" + policy + ")", mend}
	}
}
