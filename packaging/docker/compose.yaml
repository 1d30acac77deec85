# Two sites: the secondary mirrors `prices` and everything under it from the primary.
#
#   export SLUICEGATE_ADMIN_TOKEN=$(openssl rand -hex 16)
#   docker compose --file packaging/docker/compose.yaml up --build --wait
#
# Clients need no login, so the ports are published on the host's loopback only.

x-site: &site
  build:
    context: ../..
    dockerfile: packaging/docker/Dockerfile
  environment:
    SLUICEGATE_ADMIN: 0.0.0.0:9640
    # The token that the instance asks for, and the one that commands in its container bring.
    SLUICEGATE_ADMIN__TOKEN: ${SLUICEGATE_ADMIN_TOKEN:?set it to a secret for the admin ports}
    SLUICEGATE_ADMIN_TOKEN: ${SLUICEGATE_ADMIN_TOKEN:?set it to a secret for the admin ports}
  healthcheck:
    test: [CMD, sluicegate, ready]
    interval: 5s
    start_period: 1m
  restart: unless-stopped
  stop_grace_period: 1m
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  primary:
    <<: *site
    ports:
      - "127.0.0.1:9192:9192"
      - "127.0.0.1:9641:9640"
    volumes:
      - ./primary.toml:/etc/sluicegate/sluicegate.toml:ro
      - primary:/var/lib/sluicegate

  secondary:
    <<: *site
    ports:
      - "127.0.0.1:9292:9292"
      - "127.0.0.1:9642:9640"
    volumes:
      - ./secondary.toml:/etc/sluicegate/sluicegate.toml:ro
      - secondary:/var/lib/sluicegate

volumes:
  primary:
  secondary:
