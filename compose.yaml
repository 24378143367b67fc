# docs/guides/install.md says how to use this.
services:
  magpie:
    build: .
    image: magpie
    restart: unless-stopped
    init: true # reaps what commands and the browser leave behind
    env_file:
      - path: .env # as deploy/env.example
        required: false
    volumes:
      - data:/data
      - ./config.yaml:/etc/magpie/config.yaml:ro
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 20s
    logging:
      driver: local # which rotates, unlike the default

volumes:
  data:
