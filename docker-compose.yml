# Copy docker/env.example to .env, fill it in, and run `docker compose up -d --build`. See docs/operations.md.
name: faircda

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-faircda: &faircda
  <<: *confined
  user: "10001:10001"
  init: true
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 30s
  depends_on:
    redis:
      condition: service_healthy

x-store: &store
  FAIRCDA_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

services:
  # A replica: it takes releases and figures from Redis, and shares no disk with the jobs.
  api:
    <<: *faircda
    build: &serving
      context: .
      dockerfile: docker/Dockerfile
      target: api
    command: [faircda, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *store
      FAIRCDA_API_KEY: ${FAIRCDA_API_KEY:?set it in .env}
      FAIRCDA_ADMIN_KEY: ${FAIRCDA_ADMIN_KEY:?set it in .env}
      FAIRCDA_WORKERS: ${API_WORKERS:-2}
    ports: ["${API_ADDRESS:-127.0.0.1}:8000:8000"]
    volumes: ["replica:/var/lib/faircda"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready', timeout=4)"]
      interval: 10s
      timeout: 5s
      start_period: 30m # Not ready until the first retrain has published.

  ledger:
    <<: *faircda
    build: *serving
    command: [faircda, ledger]
    environment: &spilling
      <<: *store
      TMPDIR: /var/tmp # Where large queries spill. /tmp is in memory.
    volumes: ["home:/var/lib/faircda", "scratch:/var/tmp"]
    healthcheck:
      test: [CMD, faircda, ledger, --healthy]
      interval: 30s
      timeout: 10s
      start_period: 1m

  retrain:
    <<: *faircda
    build:
      <<: *serving
      target: retrain
    command: [sh, /opt/faircda/nightly.sh]
    environment:
      <<: *spilling
      FAIRCDA_INTERACTIONS: /input/${INTERACTIONS:-interactions.csv}
      FAIRCDA_ITEMS: /input/${ITEMS:-items.csv}
      RETRAIN_AT: ${RETRAIN_AT:-02:30}
    volumes:
      - home:/var/lib/faircda
      - scratch:/var/tmp
      - type: bind
        source: ${INPUT_DIR:?set it in .env}
        target: /input
        read_only: true
    healthcheck:
      # A release was stored in the last 36 hours.
      test: [CMD-SHELL, 'find "$$FAIRCDA_HOME/releases" -name manifest.json -mmin -2160 | grep -q .']
      interval: 1m
      timeout: 10s
      start_period: 30m

  redis:
    <<: *confined
    image: redis:8.2-alpine
    user: redis
    read_only: true
    # The password goes in through standard input, so that no command line shows it.
    command:
      - sh
      - -c
      - |
        exec redis-server /etc/redis.conf - <<END
        requirepass $$REDISCLI_AUTH
        END
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    tmpfs: [/tmp]
    volumes: ["redis:/data", "./docker/redis.conf:/etc/redis.conf:ro"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      start_period: 1m

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.13.2
    user: nobody
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    secrets: [api_key]
    volumes: ["prometheus:/prometheus", "./docker/prometheus:/etc/prometheus:ro"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 15s
      timeout: 5s
      start_period: 1m

  grafana:
    <<: *confined
    image: grafana/grafana:13.4.1
    user: "472"
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./docker/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./docker/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./docker/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 15s
      timeout: 5s
      start_period: 1m

secrets:
  api_key:
    environment: FAIRCDA_API_KEY

volumes:
  home:
  scratch:
  replica:
  redis:
  prometheus:
  grafana:
