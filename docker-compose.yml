# `make up` writes the two secrets into .env and starts this. Any other PENCHANT_ setting can go into .env too.
name: penchant

x-penchant: &penchant
  build: .
  init: true
  env_file:
    - path: .env
      required: false
  environment:
    PENCHANT_DATABASE_URL: postgresql://penchant:${POSTGRES_PASSWORD:?run make up, which writes it into .env}@db:5432/penchant
    PENCHANT_ADMIN_KEY: ${PENCHANT_ADMIN_KEY:?run make up, which writes it into .env}
    PENCHANT_DATA_DIR: /data
  volumes:
    - artifacts:/data
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local # rotates, which the default driver does not

services:
  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: penchant
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up, which writes it into .env}
      POSTGRES_DB: penchant
    volumes:
      - database:/var/lib/postgresql/data
    shm_size: 256mb
    logging: *logging
    healthcheck:
      # Over TCP: the server that sets up a new volume listens only on a socket, and is then stopped.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, penchant]
      interval: 2s
      retries: 30

  migrate:
    <<: *penchant
    # Others wait for it to complete, so `up --wait` does too, and never asks the image's health check.
    command: [migrate]
    depends_on:
      db:
        condition: service_healthy

  api:
    <<: *penchant
    command: [serve, --host, 0.0.0.0, --port, "8000", --workers, "${API_WORKERS:-2}", --no-worker]
    restart: unless-stopped
    stop_grace_period: 40s
    ports:
      - ${API_ADDRESS:-127.0.0.1:8000}:8000
    depends_on:
      migrate:
        condition: service_completed_successfully

  worker:
    <<: *penchant
    command: [worker, --heartbeat, /tmp/heartbeat]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, "find /tmp/heartbeat -mmin -1 | grep -q ."]
      interval: 5s
      start_period: 2m
    depends_on:
      api: # which tells the database where the versions are kept
        condition: service_healthy

volumes:
  database:
  artifacts:
