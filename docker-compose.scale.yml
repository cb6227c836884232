# On top of docker-compose.yml, as `make up SCALE=1` runs it: replicas behind a proxy, artifacts in S3, training on Dask.
# Dask has no authentication, so it has a network that the proxy and the replicas are not on.

x-bucket: &bucket
  PENCHANT_ARTIFACTS_URL: s3://penchant/versions
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: &key_id penchant
  AWS_SECRET_ACCESS_KEY: &key ${S3_SECRET_KEY:?run make up, which writes it into .env}

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-dask: &dask
  <<: *service
  build: .
  init: true
  entrypoint: [dask]
  networks: [training]
  cap_drop: [ALL]

services:
  proxy:
    <<: *service
    image: caddy:2.11
    configs:
      - source: proxy
        target: /etc/caddy/Caddyfile
    ports:
      - ${API_ADDRESS:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8000/readyz"]
      interval: 10s
      start_period: 1m
    depends_on:
      api:
        condition: service_healthy

  api:
    ports: !reset []
    volumes: !reset [] # each replica keeps its own copies
    environment: *bucket
    deploy:
      replicas: ${API_REPLICAS:-2}
    depends_on:
      s3:
        condition: service_healthy

  worker:
    volumes: !reset []
    environment:
      <<: *bucket
      PENCHANT_DASK_ADDRESS: tcp://dask-scheduler:8786
    networks: [default, training]

  db:
    networks: [default, training]

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    # Only the S3 gateway asks for a key, so the other parts listen on the container's loopback.
    command: [server, -s3, -ip=127.0.0.1, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0, -master.telemetry=false,
              -master.volumePreallocate=false]
    environment:
      AWS_ACCESS_KEY_ID: *key_id
      AWS_SECRET_ACCESS_KEY: *key
    volumes:
      - bucket:/data
    healthcheck:
      # Creating the bucket again leaves what is in it.
      test: [CMD-SHELL, "echo 's3.bucket.create -name penchant' | weed shell -master=127.0.0.1:9333 | grep created"]
      interval: 10s
      start_period: 1m

  dask-scheduler:
    <<: *dask
    command: [scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection((socket.gethostname(), 8786), 3)"]
      interval: 10s
      start_period: 1m

  dask-worker:
    <<: *dask
    command: [worker, "tcp://dask-scheduler:8786", --worker-port, "8788", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection((socket.gethostname(), 8788), 3)"]
      interval: 10s
      start_period: 1m
    deploy:
      replicas: ${DASK_WORKERS:-2}

configs:
  proxy:
    content: |
      {
        admin off
        persist_config off
      }
      :8000 {
        reverse_proxy {
          dynamic a api 8000 {
            refresh 5s
          }
          lb_policy round_robin
          lb_try_duration 10s
        }
      }

networks:
  training:
    internal: true

volumes:
  bucket:
