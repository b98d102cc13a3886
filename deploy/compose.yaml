# The same server as systemd/ runs. It needs deploy/.env and deploy/tls/: see docs/reference/deployment.md.
name: caraway

x-caraway: &caraway
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  env_file: .env # or Compose would only fill in the lines below from it
  environment:
    CARAWAY_PUBLIC_URL: ${CARAWAY_PUBLIC_URL:?Set it in .env}
    DATABASE_URL: postgresql://caraway:${POSTGRES_PASSWORD:?Set it in .env}@postgresql:5432/caraway
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis:6379/0
    FORWARDED_ALLOW_IPS: "*" # only nginx publishes a port
  volumes:
    - home:/var/lib/caraway

x-service: &service
  <<: *caraway
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_started

services:
  migrate:
    <<: *caraway
    command: [migrate, --no-input]
    depends_on:
      postgresql:
        condition: service_healthy

  web:
    <<: *service
    deploy:
      replicas: 2
    ulimits:
      nofile: 65536
    healthcheck:
      test:
        - CMD
        - /opt/caraway/bin/python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz", timeout=5)
      interval: 10s
      start_period: 30s

  worker:
    <<: *service
    command: [worker]
    deploy:
      replicas: 2

  beat:
    <<: *service
    command: [beat]

  nginx:
    image: nginx:stable
    restart: unless-stopped
    ports: ["80:80", "443:443", "8443:8443"] # the last is for apps
    volumes:
      - ./nginx/caraway.conf:/etc/nginx/conf.d/default.conf:ro
      - ./nginx/upstream-compose.conf:/etc/nginx/conf.d/upstream.conf:ro
      - ./tls:/etc/caraway/tls:ro
    depends_on:
      web:
        condition: service_healthy
        restart: true # nginx looks the addresses up as it starts

  postgresql:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, --max_connections=250, --jit=off, --wal_writer_delay=10ms]
    shm_size: 256m
    environment:
      POSTGRES_USER: caraway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - postgresql:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=caraway]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in .env}"]

volumes:
  home:
  postgresql:
