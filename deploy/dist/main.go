// Command dist builds the release's archives and their checksums. `make dist` runs it from the
// root, and so does the release workflow. It needs only Go.
package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// shipped goes beside the binary. The Dockerfile and Compose need the source, so they stay out.
var shipped = []string{
	"LICENSE", "README.md", "CHANGELOG.md", "docs",
	"deploy/redis.conf", "deploy/settings.env.example", "deploy/Caddyfile", "deploy/systemd", "deploy/kubernetes", "deploy/two-accounts",
	"deploy/prometheus/alerts.yaml", "deploy/grafana",
}

func main() {
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	targets := flag.Args()
	if len(targets) == 0 {
		targets = []string{runtime.GOOS + "/" + runtime.GOARCH}
	}
	if err := run(*out, targets); err != nil {
		log.Fatal(err)
	}
}

func run(out string, targets []string) error {
	changelog, err := os.ReadFile("CHANGELOG.md")
	if err != nil {
		return err
	}
	version := regexp.MustCompile(`(?m)^## (\d\S*)`).FindSubmatch(changelog)
	if version == nil {
		return errors.New("CHANGELOG.md names no release")
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var checksums bytes.Buffer
	for _, target := range targets {
		system, arch, _ := strings.Cut(target, "/")
		name := fmt.Sprintf("stripe-provider_%s_%s_%s", version[1], system, arch)
		binary, err := compile(system, arch)
		if err != nil {
			return fmt.Errorf("building for %s: %w", target, err)
		}
		archive, err := pack(name, binary)
		if err == nil {
			err = os.WriteFile(filepath.Join(out, name+".tar.gz"), archive, 0o644)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(&checksums, "%x  %s.tar.gz\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name+".tar.gz"))
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), checksums.Bytes(), 0o644)
}

func compile(system, arch string) ([]byte, error) {
	work, err := os.MkdirTemp("", "dist")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(work) }()
	binary := filepath.Join(work, "stripe-provider")
	build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/stripe-provider")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}

func pack(folder string, binary []byte) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive, date := tar.NewWriter(zipped), commitTime(binary)
	add := func(name string, mode int64, content []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: path.Join(folder, name), Mode: mode, Size: int64(len(content)), ModTime: date}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	err, source := add("stripe-provider", 0o755, binary), os.DirFS(".")
	for _, root := range shipped {
		err = cmp.Or(err, fs.WalkDir(source, root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(name, ".env") { // someone's secrets
				return err
			}
			content, err := fs.ReadFile(source, name)
			return cmp.Or(err, add(name, 0o644, content))
		}))
	}
	err = cmp.Or(err, archive.Close(), zipped.Close())
	return packed.Bytes(), err
}

// commitTime makes two builds of one commit the same. Without git's history it is the present.
func commitTime(binary []byte) time.Time {
	if info, err := buildinfo.Read(bytes.NewReader(binary)); err == nil {
		for _, setting := range info.Settings {
			if at, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
				return at
			}
		}
	}
	return time.Now().Truncate(time.Second)
}
