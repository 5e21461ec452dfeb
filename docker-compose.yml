# A whole fleet on one machine: WORKERS=8 docker compose up
# docs/deployment.md is the manual.
name: mosey

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # it rotates; the default grows without end

x-image: &image
  build: { context: ., dockerfile: deploy/Dockerfile }
  read_only: true
  cap_drop: [ALL]

x-member: &member
  <<: [*service, *image]
  entrypoint:
    - sh
    - -ec
    - MOSEY_API__OPERATOR_KEY=$$(cat /keys/operator); export MOSEY_API__OPERATOR_KEY; exec mosey "$$@"
    - mosey
  volumes:
    - ./deploy/settings/mosey.toml:/mosey/mosey.toml:ro
    - store:/mosey/mosey-data
    - keys:/keys:ro
    - /tmp # large bodies wait here, so not a tmpfs
  networks: [default, servers]
  stop_grace_period: 45s # a drain takes up to fetch.timeout + 10 s
  depends_on:
    keygen: { condition: service_completed_successfully }
    redis: { condition: service_healthy }
    rabbitmq: { condition: service_healthy }

x-environment: &environment
  MOSEY_REDIS: redis://redis:6379
  MOSEY_AMQP: amqp://mosey:${RABBITMQ_PASSWORD:-mosey}@rabbitmq:5672/%2f
  MOSEY_CONTACT: ${MOSEY_CONTACT:-}
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
  OTEL_TRACES_SAMPLER: parentbased_traceidratio
  OTEL_TRACES_SAMPLER_ARG: ${OTEL_TRACES_SAMPLER_ARG:-1}

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 2m

services:
  scheduler:
    <<: *member
    command: [scheduler]
    environment:
      <<: *environment
      MOSEY_API__LISTEN: 0.0.0.0:7474
      MOSEY_API__TRACE_URL: http://localhost:16686/trace/{trace_id}
    ports: ["127.0.0.1:7474:7474"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --no-proxy, -O, /dev/null, "http://127.0.0.1:7474/readyz"]

  worker: &worker
    <<: *member
    command: [worker]
    deploy: { replicas: "${WORKERS:-1}" }
    environment:
      <<: *environment
      MOSEY_WORKER__LISTEN: 0.0.0.0:7475
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --no-proxy, -O, /dev/null, "http://127.0.0.1:7475/readyz"]

  # Also renders pages. Name its profile in .env, or `down` passes over it: COMPOSE_PROFILES=browser
  browser:
    <<: *worker
    deploy: { replicas: 1 }
    profiles: [browser]
    networks: { default: { aliases: [worker] }, servers: {} } # the name that Prometheus looks up
    build: { context: ., dockerfile: deploy/Dockerfile, target: browser }
    init: true # reaps Chromium's orphans
    # Chromium's own sandbox needs user namespaces, which the default profile forbids.
    security_opt: ["no-new-privileges:true", "seccomp=unconfined"]

  # Makes the operator key on the first start, and ends. Prometheus reads it as another user.
  keygen:
    <<: *image
    entrypoint:
      - sh
      - -ec
      - test -s /keys/operator || od -An -N24 -tx1 -w24 /dev/urandom | tr -d ' ' > /keys/operator
    volumes: ["keys:/keys"]
    network_mode: none

  redis:
    <<: *service
    image: redis:8.2.9-alpine
    command: [redis-server, /etc/redis/redis.conf]
    volumes:
      - ./deploy/settings/redis.conf:/etc/redis/redis.conf:ro
      - redis:/data
    networks: [servers]
    healthcheck:
      <<: *health
      # Without -e it succeeds while Redis is still loading its data.
      test: [CMD, redis-cli, -e, -h, 127.0.0.1, -p, "6379", ping]

  rabbitmq:
    <<: *service
    image: rabbitmq:4.2.5-alpine
    hostname: rabbitmq # its data is filed under this name
    environment:
      # `guest` may log in only over loopback.
      RABBITMQ_DEFAULT_USER: mosey
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-mosey}
    volumes:
      - ./deploy/settings/rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf:ro
      - rabbitmq:/var/lib/rabbitmq
    networks: [servers]
    healthcheck:
      <<: *health
      # The port opens last. rabbitmq-diagnostics, run early as root, leaves a cookie that the server cannot read.
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/5672"]

  jaeger:
    <<: *service
    image: jaegertracing/jaeger:2.19.0
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:13133/status"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./deploy/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - keys:/keys:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      keygen: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

networks:
  servers: { internal: true }

volumes:
  keys:
  prometheus:
  rabbitmq:
  redis:
  store:
