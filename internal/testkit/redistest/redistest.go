// Package redistest gives each test a Redis of its own, on loopback.
package redistest

import (
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"stripe-provider/internal/server/redisconn"
)

const missing = "redis-server is not on PATH"

var (
	announce sync.Once
	silence  sync.Once
)

// Server is a running Redis, stopped when its test ends.
type Server struct {
	Addr string
	Dir  string // where a real one keeps its files

	t        testing.TB
	conf     string
	flags    []string
	process  *exec.Cmd
	embedded *miniredis.Miniredis
}

// Start starts redis-server if there is one on PATH, and the embedded Redis
// otherwise. In CI the lack of a real one fails the test.
func Start(t testing.TB) *Server {
	t.Helper()
	if installed(t) {
		return StartReal(t)
	}
	announce.Do(func() {
		const notice = missing + ": using the embedded Redis, and skipping the tests that need a real one"
		fmt.Fprintln(os.Stderr, notice)
		// `go test ./...` hides the output of a package that passes.
		if tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			_, _ = fmt.Fprintln(tty, notice)
			_ = tty.Close()
		}
	})
	embedded := miniredis.RunT(t)
	return &Server{Addr: embedded.Addr(), t: t, embedded: embedded}
}

// StartReal starts redis-server with the given lines of configuration, or
// skips the test if there is none. Lines that start with "sentinel " make it a
// Sentinel.
func StartReal(t testing.TB, config ...string) *Server {
	t.Helper()
	if !installed(t) {
		t.Skip(missing)
	}
	dir := t.TempDir()
	s := &Server{Dir: dir, t: t, conf: filepath.Join(dir, "redis.conf")}
	t.Cleanup(s.Kill)
	text := strings.Join(config, "\n")
	if strings.HasPrefix(text, "sentinel ") {
		s.flags = []string{"--sentinel"}
	} else {
		text = "save \"\"\n" + text
	}
	// Another test can take a free port before Redis binds it.
	for range 5 {
		port := FreePort(t)
		s.Addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		head := fmt.Sprintf("bind 127.0.0.1\nport %d\ndir %q\n", port, dir)
		if err := os.WriteFile(s.conf, []byte(head+text+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if s.launch() {
			return s
		}
	}
	t.Fatal("redis-server did not start")
	return nil
}

func installed(t testing.TB) bool {
	t.Helper()
	silence.Do(func() { redisconn.LogTo(slog.New(slog.DiscardHandler)) })
	_, err := exec.LookPath("redis-server")
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(missing + ", and CI must test against a real Redis")
	}
	return err == nil
}

// launch reports whether the process that it started is the one answering.
func (s *Server) launch() bool {
	s.process = exec.Command("redis-server", append([]string{s.conf}, s.flags...)...) //nolint:gosec,noctx // Our own file; Kill ends it.
	if err := s.process.Start(); err != nil {
		s.t.Fatal(err)
	}
	client := s.Client()
	defer func() { _ = client.Close() }()
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		info := client.InfoMap(s.t.Context())
		if info.Item("Server", "process_id") == strconv.Itoa(s.process.Process.Pid) && info.Item("Persistence", "loading") != "1" {
			return true
		}
	}
	s.Kill()
	return false
}

// URL returns the server's REDIS_URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a new client, set up as in production and closed with the test.
func (s *Server) Client() redis.UniversalClient {
	client, err := redisconn.Open(s.URL(), redisconn.Standalone, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Kill stops the server at once, as a crash would.
func (s *Server) Kill() {
	switch {
	case s.embedded != nil:
		s.embedded.Close()
	case s.process != nil && s.process.Process != nil:
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Restart starts a killed server again, on the same address. A real one keeps
// its data only if it was configured to.
func (s *Server) Restart() {
	s.t.Helper()
	if s.embedded != nil {
		if err := s.embedded.Restart(); err != nil {
			s.t.Fatal(err)
		}
	} else if !s.launch() {
		s.t.Fatal("redis-server did not start again")
	}
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(t testing.TB) int {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	return l.Addr().(*net.TCPAddr).Port
}

// ManualsACL returns the user's name and the rules of the ACL in docs/redis.md, under a repository's root.
func ManualsACL(t testing.TB, root string) []string {
	t.Helper()
	page, err := fs.ReadFile(os.DirFS(root), "docs/redis.md")
	_, command, found := strings.Cut(string(page), "redis-cli ACL SETUSER ")
	if !found {
		t.Fatalf("docs/redis.md has no ACL (%v)", err)
	}
	command, _, _ = strings.Cut(command, "```")
	return strings.Fields(strings.NewReplacer(`\`, "", "'", "").Replace(command))
}
