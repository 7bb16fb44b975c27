# `docker compose up -d` needs no edits. Settings go in a .env file beside this one: see docs/deploy.md.
name: nextbuy

x-long-running: &long-running
  restart: unless-stopped
  logging:
    driver: local # rotates, so logs cannot fill the disk

x-nextbuy: &nextbuy
  <<: *long-running
  build: .
  init: true
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  environment:
    NEXTBUY_DATA_DIR: /data
    NEXTBUY_SECRETS_DIR: /secrets
  volumes:
    - data:/data
    - secrets:/secrets:ro
  networks: [default, storage]
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  api:
    <<: *nextbuy
    command: [nextbuy, serve, --host, 0.0.0.0, --port, "8000", --workers, "${NEXTBUY_WORKERS:-2}"]
    ports:
      - "${NEXTBUY_PUBLISH:-127.0.0.1:8000}:8000"
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 2m

  worker:
    <<: *nextbuy
    command: [nextbuy, worker]
    healthcheck:
      test: [CMD, nextbuy, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 1m

  postgres:
    <<: *long-running
    image: postgres:17
    command: [postgres, -c, shared_buffers=512MB, -c, max_wal_size=4GB]
    shm_size: 256mb
    environment:
      POSTGRES_USER: nextbuy
      POSTGRES_PASSWORD_FILE: /secrets/password
    volumes:
      - postgres:/var/lib/postgresql/data
      - secrets:/secrets:ro
    networks: [storage]
    depends_on:
      password:
        condition: service_completed_successfully
    healthcheck:
      # Over TCP, because the temporary server that sets up a new database listens only on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, nextbuy]
      interval: 5s
      timeout: 5s
      start_period: 1m

  redis:
    <<: *long-running
    image: redis:7
    # Only a cache: it saves nothing, and evicts when it is full.
    command: [redis-server, /secrets/redis.conf, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    volumes:
      - secrets:/secrets:ro
    networks: [storage]
    depends_on:
      password:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/password) redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      timeout: 5s

  # Makes this installation's own password at the first start, then exits.
  password:
    build: .
    user: root
    network_mode: none
    restart: "no"
    volumes:
      - secrets:/secrets
    command:
      - sh
      - -ec
      - |
        cd /secrets
        test -s password || python -c 'import secrets; print(secrets.token_hex(24))' > password
        echo "requirepass $$(cat password)" > redis.conf
        echo "postgresql://nextbuy:$$(cat password)@postgres:5432/nextbuy" > nextbuy_database_url
        echo "redis://:$$(cat password)@redis:6379/0" > nextbuy_redis_url

networks:
  storage:
    internal: true

volumes:
  data:
  postgres:
  secrets:
