# The demo as eight containers. Each party has its keys in a volume of its own, and each site only its own data.
# The `exchange` volume holds public keys and the charter.
name: bract

x-build: &build
  context: .
  args:
    BASE: ${BRACT_BASE:-debian:bookworm-slim}

x-config: &config ./simulation/demo/federation.toml:/federation/federation.toml:ro

x-hub: &hub
  image: bract-hub
  pull_policy: never
  networks: [federation]

x-site: &site
  image: bract-site
  pull_policy: never
  networks: [federation]
  environment:
    OMP_NUM_THREADS: "1"  # five sites share this machine

services:
  ledger:
    <<: *hub
    build: {<<: *build, target: hub}
    command: [ledger]
    volumes: [*config, exchange:/exchange, ledger:/own]

  server:
    <<: *hub
    command: [server]
    volumes: [*config, exchange:/exchange, server:/own]

  trade:
    <<: *site
    build: {<<: *build, target: site}
    command: [trade]
    volumes: [*config, exchange:/exchange, trade:/own, ./simulation/demo/trade.csv:/federation/trade.csv:ro]

  office:
    <<: *site
    command: [office]
    volumes: [*config, exchange:/exchange, office:/own, ./simulation/demo/office.csv:/federation/office.csv:ro]

  evening:
    <<: *site
    command: [evening]
    volumes: [*config, exchange:/exchange, evening:/own, ./simulation/demo/evening.csv:/federation/evening.csv:ro]

  plant:
    <<: *site
    command: [plant]
    volumes: [*config, exchange:/exchange, plant:/own, ./simulation/demo/plant.csv:/federation/plant.csv:ro]

  shop:
    <<: *site
    command: [shop]
    volumes: [*config, exchange:/exchange, shop:/own, ./simulation/demo/shop.csv:/federation/shop.csv:ro]

  # Stands for the person who runs the simulation: it gathers ./runs and serves the report.
  report:
    <<: *hub
    command: [report]
    user: root  # to hand ./runs to the checkout's owner
    networks: [default]
    ports: ["127.0.0.1:${BRACT_PORT:-8080}:8080"]
    volumes:
      - *config
      - ./runs:/runs
      - ledger:/parties/ledger  # SQLite's readers write to a shared index
      - trade:/parties/trade:ro
      - office:/parties/office:ro
      - evening:/parties/evening:ro
      - plant:/parties/plant:ro
      - shop:/parties/shop:ro

networks:
  federation:
    internal: true

volumes:
  exchange:
  ledger:
  server:
  trade:
  office:
  evening:
  plant:
  shop:
