# PROJECT=/path/to/project docker compose -f deploy/compose.yaml up -d --build
name: harness

services:
  harness:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: harness
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      # The container speaks plain text, so only this machine may reach it.
      - "127.0.0.1:7420:7420"
    volumes:
      - home:/home/harness
      - type: bind
        source: ${PROJECT:?set PROJECT to the absolute path of the project}
        target: /workspace
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
      # The sandbox needs these three, which loosen the container itself. See docs/guides/deploy.md.
      # - seccomp=unconfined
      # - apparmor=unconfined
      # - systempaths=unconfined

volumes:
  home:
