package main

import (
	"bufio"
	"bytes"
	"flag"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

var peer = flag.String("peer", "", "the base URL of another provider on this machine, with the signing secret srmps_1, for BenchmarkDescribe")

// describeRate sends one signed request over and over on 32 connections, as
// cheaply as it can, since it shares the cores with the server.
func describeRate(b *testing.B, baseURL string) float64 {
	b.Helper()
	request, err := caller.Client{BaseURL: baseURL, Secret: "srmps_1"}.Sign(b.Context(), get("/v1/describe"))
	var wire bytes.Buffer
	if err != nil || request.Write(&wire) != nil {
		b.Fatal(err)
	}
	const span = 3 * time.Second
	var (
		answered atomic.Int64
		wg       sync.WaitGroup
	)
	for range 32 {
		conn, err := net.Dial("tcp", request.URL.Host)
		if err != nil {
			b.Fatal(err)
		}
		wg.Go(func() {
			defer func() { _ = conn.Close() }()
			for in, began := bufio.NewReader(conn), time.Now(); time.Since(began) < span; answered.Add(1) {
				_, _ = conn.Write(wire.Bytes())
				answer, err := http.ReadResponse(in, nil)
				if err != nil || answer.StatusCode != http.StatusOK {
					b.Errorf("%s: %v, %v", baseURL, answer, err)
					return
				}
				_, _ = io.Copy(io.Discard, answer.Body)
				_ = answer.Body.Close()
			}
		})
	}
	wg.Wait()
	return float64(answered.Load()) / span.Seconds()
}

// BenchmarkDescribe gives the median of five rates, taken in turn with the peer's.
func BenchmarkDescribe(b *testing.B) {
	f := startFleet(b, 1, "REDIS_URL="+redistest.StartReal(b).URL(), "LOG_LEVEL=warn")
	var ours, theirs []float64
	for range 5 {
		ours = append(ours, describeRate(b, f.replicas[0].Load().BaseURL))
		if *peer != "" {
			theirs = append(theirs, describeRate(b, *peer))
		}
	}
	slices.Sort(ours)
	figures := map[string]float64{"req/s": ours[2]}
	slices.Sort(theirs)
	if *peer != "" {
		figures["peer-req/s"], figures["times-peer"] = theirs[2], ours[2]/theirs[2]
	}
	report(b, figures)
}

func (p *process) gauge(b *testing.B, name string) float64 {
	b.Helper()
	answer, err := caller.Client{BaseURL: "http://" + p.adminAddr}.Do(b.Context(), get("/metrics"))
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(answer.Body)
	if err != nil || found == nil {
		b.Fatalf("no %s: %v", name, err)
	}
	value, _ := strconv.ParseFloat(string(found[1]), 64)
	return value
}

// BenchmarkMemory sends 100,000 requests of every kind from 8 callers, and reads
// the process's own metrics after the first 10,000 and after all.
func BenchmarkMemory(b *testing.B) {
	r := newRegular(b, stripesim.Options{NoRequestLog: true}, "REDIS_URL="+redistest.StartReal(b).URL(), "LOG_LEVEL=info")
	old := time.Now().Add(-day) // so that a search does not list them all as new
	mix := func(n int) {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range n / 80 {
					customer := r.sim.AddCustomer(stripesim.Customer{Created: old})
					refund := refundRequest(realKey(), r.sim.AddCharge(stripesim.Charge{Customer: customer}))
					for _, request := range []caller.Request{
						get("/v1/describe"), findByEmail, get("/v1/customers/" + r.customer), get("/v1/customers/" + r.customer + "/transactions"),
						get("/v1/transactions/" + r.charge), get("/v1/subscriptions/" + r.subscription),
						refund, refund, get("/v1/operations/" + refund.Key), r.cancellation(customer),
					} {
						r.do(request)
					}
				}
			})
		}
		wg.Wait()
	}
	p := r.replicas[0].Load()
	p.HTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}
	// Each pooled connection has goroutines, and how many there are is chance.
	goroutines := func() float64 {
		p.HTTP.CloseIdleConnections()
		r.stripeAPI.CloseClientConnections()
		time.Sleep(500 * time.Millisecond)
		return p.gauge(b, "go_goroutines")
	}
	mix(10_000)
	before := goroutines()
	mix(90_000)
	resident := p.gauge(b, "process_resident_memory_bytes")
	report(b, map[string]float64{"resident-MB": resident / 1e6, "goroutines-at-10k": before, "goroutines-at-100k": goroutines()})
}

// BenchmarkLedgerSize times a refund and a replay, with Stripe at no delay, in
// turn on a ledger of 1,000 keys and on one of 1,000,000.
func BenchmarkLedgerSize(b *testing.B) {
	// Copies of a real record, each with a key and an index entry of its own. They are a
	// day old, so that background work reads them only once.
	const fill = `
local prefix, key = ARGV[1], ARGV[2]
local index = prefix .. ':state:succeeded'
local at = redis.call('ZSCORE', index, key)
for i = tonumber(ARGV[3]), ARGV[3] + 999 do
  local copy = string.format('%08x', i) .. string.sub(key, 9)
  redis.call('COPY', prefix .. ':op:' .. key, prefix .. ':op:' .. copy)
  redis.call('ZADD', index, string.format('%.0f', at - 86400000 - i), copy)
end
return 0`
	var (
		ledgers     [2]regular
		bytesPerKey float64
	)
	for i, keys := range []int{1000, 1_000_000} {
		redis := redistest.StartReal(b)
		client := redis.Client()
		used := func() float64 {
			n, _ := strconv.ParseFloat(client.InfoMap(b.Context()).Item("Memory", "used_memory"), 64)
			return n
		}
		ledgers[i] = newRegular(b, stripesim.Options{NoRequestLog: true}, "REDIS_URL="+redis.URL())
		empty := used()
		for from := 0; from < keys; from += 1000 {
			if err := client.Eval(b.Context(), fill, nil, "{stripe-provider:test}", ledgers[i].settled.Key, from).Err(); err != nil {
				b.Fatal(err)
			}
		}
		bytesPerKey = (used() - empty) / float64(keys)
		for busy := true; busy; { // until that reading is over
			time.Sleep(3 * time.Second)
			rate, _ := strconv.Atoi(client.InfoMap(b.Context()).Item("Stats", "instantaneous_ops_per_sec"))
			busy = rate > 100
		}
	}
	var refunds, replays [2][]time.Duration
	for range 1001 {
		for i, r := range ledgers {
			request := refundRequest(realKey(), r.fleet.charge())
			refunds[i], replays[i] = append(refunds[i], r.do(request)), append(replays[i], r.do(request))
		}
	}
	report(b, map[string]float64{
		"refund-1M/1k": median(refunds[1]) / median(refunds[0]), "replay-1M/1k": median(replays[1]) / median(replays[0]),
		"redis-bytes/key": bytesPerKey,
	})
}
