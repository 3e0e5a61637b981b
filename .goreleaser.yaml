version: 2
project_name: stripe-provider

builds:
  - main: ./cmd/stripe-provider # never the demo, which links a simulated Stripe
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }} -X main.commit={{ .FullCommit }}"]
    mod_timestamp: "{{ .CommitTimestamp }}" # not the clock, which would differ at each build

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files: [LICENSE, README*, CHANGELOG.md, docs/*, deploy/redis.conf, deploy/settings.env.example, deploy/Caddyfile, deploy/systemd, deploy/prometheus/alerts.yaml, deploy/grafana]

checksum:
  name_template: checksums.txt

release:
  draft: true # a person reads the notes before anyone can download it
