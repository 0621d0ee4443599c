# Two web processes on 127.0.0.1:8001 and 8002, for the host's nginx, and two workers.
# It needs .env and config/agentdash.toml beside it: see docs/deployment.md.
name: agentdash

x-agentdash: &agentdash
  image: agentdash
  pull_policy: never
  init: true
  env_file: .env
  environment:
    AGENTDASH_PUBLIC_URL: ${AGENTDASH_PUBLIC_URL:?Set it in .env}
    AGENTDASH_DATABASE_URL: postgresql://agentdash:${DATABASE_PASSWORD:?Set it in .env}@postgres/agentdash
    AGENTDASH_REDIS_URL: redis://redis:6379/0
    POSTGRES_PASSWORD: ""  # It is in .env, but the superuser's password is for Postgres alone.
  volumes:
    - data:/data
    - ./config:/config:ro
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}

x-web: &web
  <<: *agentdash
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
    interval: 10s
    start_period: 60s

x-worker: &worker
  <<: *agentdash
  command: [worker]
  # Keep this above your longest tool deadline. A call that is cut short becomes unknown.
  stop_grace_period: 15m

services:
  web1:
    <<: *web
    ports: ["127.0.0.1:8001:8000"]
  web2:
    <<: *web
    ports: ["127.0.0.1:8002:8000"]
  worker1: *worker
  worker2: *worker

  migrate:
    <<: *agentdash
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}

  postgres:
    image: postgres:17
    # Statements, and the details of errors, can hold what people and tools wrote.
    command: [postgres, -c, log_min_error_statement=panic, -c, log_error_verbosity=terse]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    configs:
      - {source: database, target: /docker-entrypoint-initdb.d/agentdash.sql}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256m
    healthcheck:
      # Over TCP, which is closed while the first start is still making the database.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --save, ""]
    restart: unless-stopped

configs:
  database:
    content: |
      CREATE ROLE agentdash LOGIN PASSWORD '${DATABASE_PASSWORD}';
      CREATE DATABASE agentdash OWNER agentdash;
      REVOKE ALL ON DATABASE agentdash FROM PUBLIC;

volumes:
  data:
  postgres:
