# Three nodes, with the Kafka and Redis of compose.yaml. From the repository's root:
#
#   export FRESHET_PASSWORD=your-password FRESHET_CLUSTER_SECRET=$(openssl rand -hex 32)
#   docker compose -f examples/cluster.compose.yaml up --build
#
#            SQL              The console
#   node 0   localhost:4566   http://localhost:5691
#   node 1   localhost:4576   http://localhost:5701
#   node 2   localhost:4586   http://localhost:5711
#
# The port between the nodes, 4567, is not published. See docs/cluster.md.
name: freshet-cluster

x-environment: &environment
  FRESHET_CLUSTER: node0:4567,node1:4567,node2:4567
  FRESHET_CLUSTER_SECRET: ${FRESHET_CLUSTER_SECRET:?choose a secret of at least 16 bytes}
  FRESHET_PASSWORD: ${FRESHET_PASSWORD:?choose a password for the user root}
  FRESHET_HTTP_HOST: node0,node1,node2
  # The three share this machine, and each would otherwise take most of it.
  FRESHET_WORKERS: 1
  FRESHET_MEMORY_LIMIT: 1GiB

# No node waits for another to be healthy, since none is until all have started.
x-node: &node
  build: ..
  restart: unless-stopped
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  node0:
    <<: *node
    environment: { <<: *environment, FRESHET_NODE: 0 }
    ports: ["127.0.0.1:4566:4566", "127.0.0.1:5691:5691"]
    volumes: ["node0-data:/var/lib/freshet"]

  node1:
    <<: *node
    environment: { <<: *environment, FRESHET_NODE: 1 }
    ports: ["127.0.0.1:4576:4566", "127.0.0.1:5701:5691"]
    volumes: ["node1-data:/var/lib/freshet"]

  node2:
    <<: *node
    environment: { <<: *environment, FRESHET_NODE: 2 }
    ports: ["127.0.0.1:4586:4566", "127.0.0.1:5711:5691"]
    volumes: ["node2-data:/var/lib/freshet"]

  kafka:
    extends: { file: ../compose.yaml, service: kafka }

  redis:
    extends: { file: ../compose.yaml, service: redis }

volumes:
  node0-data:
  node1-data:
  node2-data:
  kafka-data:
  redis-data:
