# Two daemons on one database and one volume. docs/guides/cluster.md says how to use this.
name: magpie-cluster
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: magpie
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it to letters and digits}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=magpie]
      interval: 2s
      retries: 30

  magpie:
    build: ..
    image: magpie
    restart: unless-stopped
    init: true
    deploy:
      replicas: 2
    depends_on:
      database: {condition: service_healthy}
    env_file:
      - path: ../.env # as env.example
        required: false
    environment:
      STORE_URL: postgres://magpie:${DATABASE_PASSWORD}@database/magpie
    volumes:
      - data:/data
      - ../config.yaml:/etc/magpie/config.yaml:ro
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 20s
    logging:
      driver: local

volumes:
  database:
  data:
