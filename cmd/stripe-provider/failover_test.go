package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"stripe-provider/internal/testkit/redistest"
)

// In each of these Redis's primary is killed in the middle of refunds.

const quickSync = "repl-diskless-sync-delay 0"

func awaitReplication(t *testing.T, replica *redistest.Server) {
	t.Helper()
	client := replica.Client()
	eventually(t, "the replica has synced", func() bool {
		return client.InfoMap(t.Context()).Item("Replication", "master_link_status") == "up"
	})
}

func wantPromoted(t *testing.T, f *fleet, replica *redistest.Server) {
	t.Helper()
	if role := replica.Client().InfoMap(t.Context()).Item("Replication", "role"); role != "master" {
		t.Errorf("the replica is still a %s", role)
	}
	if out, _ := f.command("doctor").Output(); !strings.Contains(string(out), "Redis never evicts") {
		t.Errorf("doctor did not reach the new primary:\n%s", out)
	}
}

func TestFailover_StandaloneRestarts(t *testing.T) {
	t.Parallel()
	primary := redistest.StartReal(t, "appendonly yes", "appendfsync always")
	startFleet(t, 2, "REDIS_URL="+primary.URL()).refundDuring(100, 50, func(int) {
		primary.Kill()
		primary.Restart()
	})
}

func TestFailover_Sentinel(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for a failover")
	}
	primary := redistest.StartReal(t, quickSync)
	address := strings.Replace(primary.Addr, ":", " ", 1)
	replica := redistest.StartReal(t, "replicaof "+address)
	awaitReplication(t, replica)

	var sentinels []string
	for range 3 {
		sentinels = append(sentinels, redistest.StartReal(t, "sentinel monitor ledger "+address+" 2",
			"sentinel down-after-milliseconds ledger 1000", "sentinel failover-timeout ledger 3000").Addr)
	}
	for _, addr := range sentinels {
		client := redis.NewSentinelClient(&redis.Options{Addr: addr})
		eventually(t, "the Sentinels know each other and the replica", func() bool {
			return len(client.Sentinels(t.Context(), "ledger").Val()) == 2 && len(client.Replicas(t.Context(), "ledger").Val()) == 1
		})
		_ = client.Close()
	}

	f := startFleet(t, 2, "REDIS_MODE=sentinel",
		fmt.Sprintf("REDIS_URL=redis://%s?master_name=ledger&addr=%s&addr=%s", sentinels[0], sentinels[1], sentinels[2]))
	f.refundDuring(100, 50, func(int) { primary.Kill() })
	wantPromoted(t, f, replica)
}

func TestFailover_Cluster(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for a failover")
	}
	ctx := t.Context()
	must := func(cmd redis.Cmder) {
		t.Helper()
		if cmd.Err() != nil {
			t.Fatal(cmd)
		}
	}
	// Three primaries, and a replica for the one that holds the ledger.
	var (
		nodes   []*redistest.Server
		clients []redis.UniversalClient
	)
	for i := range 4 {
		bus := redistest.FreePort(t)
		node := redistest.StartReal(t, quickSync, "cluster-enabled yes", "cluster-node-timeout 1500",
			"cluster-replica-validity-factor 0", fmt.Sprint("cluster-port ", bus))
		nodes, clients = append(nodes, node), append(clients, node.Client())
		must(clients[i].Do(ctx, "cluster", "set-config-epoch", i+1))
		if i < 3 {
			must(clients[i].ClusterAddSlotsRange(ctx, i*5462, min(i*5462+5461, 16383)))
		}
		for _, earlier := range clients[:i] {
			host, port, _ := strings.Cut(node.Addr, ":")
			must(earlier.Do(ctx, "cluster", "meet", host, port, bus))
		}
	}
	owner := clients[0].ClusterKeySlot(ctx, "{stripe-provider:test}").Val() / 5462
	eventually(t, "the replica knows its primary", func() bool {
		return clients[3].ClusterReplicate(ctx, clients[owner].ClusterMyID(ctx).Val()).Err() == nil
	})
	awaitReplication(t, nodes[3])
	for _, client := range clients {
		eventually(t, "the Cluster has formed", func() bool {
			return strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok") && strings.Contains(client.ClusterNodes(ctx).Val(), "slave")
		})
	}

	f := startFleet(t, 2, "REDIS_MODE=cluster", fmt.Sprintf("REDIS_URL=%s?addr=%s&addr=%s", nodes[0].URL(), nodes[1].Addr, nodes[2].Addr))
	f.refundDuring(100, 50, func(int) { nodes[owner].Kill() })
	wantPromoted(t, f, nodes[3])
}
