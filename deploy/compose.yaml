# Three nodes behind nginx, on PostgreSQL and SeaweedFS. It needs three secrets in .env: see docs/deployment.md.
name: dragoman

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 640s
  env_file:
    - path: providers.env
      required: false
  environment:
    DRAGOMAN_ADMIN_KEY: ${DRAGOMAN_ADMIN_KEY:?set it in .env}
    DRAGOMAN_CONFIG: /etc/dragoman/dragoman.toml
    DRAGOMAN_DATABASE_URL: postgresql://dragoman:${POSTGRES_PASSWORD:?set it in .env}@postgres/dragoman
    DRAGOMAN_STORAGE_URL: s3://dragoman:${STORAGE_SECRET:?set it in .env}@dragoman?endpoint=http://storage:8333
  configs:
    - source: gateway
      target: /etc/dragoman/dragoman.toml
  networks: [default, stores]
  depends_on:
    postgres: { condition: service_healthy }
    storage: { condition: service_healthy }

services:
  # Each node has a volume of its own, for its journals.
  node1:
    <<: *node
    volumes: ["node1:/data"]
  node2:
    <<: *node
    volumes: ["node2:/data"]
  node3:
    <<: *node
    volumes: ["node3:/data"]

  nginx:
    image: nginx:stable
    restart: unless-stopped
    stop_grace_period: 640s
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:8400:8400"]
    configs:
      - source: nginx
        target: /etc/nginx/conf.d/default.conf
    depends_on:
      node1: { condition: service_healthy }
      node2: { condition: service_healthy }
      node3: { condition: service_healthy }

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: dragoman
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]
    healthcheck:
      # Over TCP, as the server that sets up the database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=dragoman]
      interval: 5s
      start_period: 60s

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -dir=/data, -ip=storage, -ip.bind=0.0.0.0, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: dragoman
      AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET:?set it in .env}
    volumes: ["storage:/data"]
    networks: [stores]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

configs:
  gateway: { file: dragoman.toml }
  nginx: { file: nginx.conf }

networks:
  # SeaweedFS's other ports take no key, so only the nodes may reach it.
  stores: { internal: true }

volumes:
  node1:
  node2:
  node3:
  postgres:
  storage:
