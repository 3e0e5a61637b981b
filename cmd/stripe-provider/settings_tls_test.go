package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"stripe-provider/internal/testkit/redistest"
)

// privateCertificate writes httptest's certificate, which is its own authority and names 127.0.0.1.
func privateCertificate(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	write := func(kind string, der []byte) string {
		return fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("CERTIFICATE", server.Certificate().Raw), write("PRIVATE KEY", key)
}

func TestRedisCAFile_WorksInEachMode(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a Sentinel and a cluster")
	}
	cert, key := privateCertificate(t)
	start := func(config ...string) (*redistest.Server, int) {
		port := redistest.FreePort(t)
		return redistest.StartReal(t, append(config, fmt.Sprint("tls-port ", port), "tls-auth-clients no",
			"tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+cert, "tls-replication yes")...), port
	}
	_, primary := start("appendonly yes")
	_, sentinel := start(fmt.Sprintf("sentinel monitor ledger 127.0.0.1 %d 1", primary))
	node, cluster := start("appendonly yes", "cluster-enabled yes", "tls-cluster yes", "cluster-announce-ip 127.0.0.1", fmt.Sprint("cluster-port ", redistest.FreePort(t)))
	client := node.Client()
	if err := client.ClusterAddSlotsRange(t.Context(), 0, 16383).Err(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the Cluster has formed", func() bool { return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })

	for mode, url := range map[string]string{
		"standalone": fmt.Sprint("rediss://127.0.0.1:", primary),
		"sentinel":   fmt.Sprintf("rediss://127.0.0.1:%d?master_name=ledger", sentinel),
		"cluster":    fmt.Sprint("rediss://127.0.0.1:", cluster),
	} {
		t.Run(mode, func(t *testing.T) {
			s := openShop(t, 0, "REDIS_MODE="+mode, "REDIS_URL="+url, "REDIS_CA_FILE="+cert, "REDIS_PREFIX="+mode)
			cli(t, words("call POST /v1/refunds", refundOf(s.charge(), 100)), 0, "succeeded")
			cli(t, words("doctor"), 0, "Redis answers")
			t.Setenv("REDIS_CA_FILE", "")
			cli(t, words("doctor"), 1, "Set REDIS_CA_FILE")
		})
	}
}
