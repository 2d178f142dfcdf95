# The bot and its agents in separate containers. See docs/deploy/compose.md.
# Each service names its variables: an env_file would hand the Discord token to the agents.
name: kirocord

x-common: &common
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
    args:
      KIRO_VERSION: ${KIRO_VERSION:?set it in .env}
      KIRO_SHA256: ${KIRO_SHA256:?set it in .env}
  restart: unless-stopped
  # kirocord may take 10 s to stop, which is all that Docker allows by default.
  stop_grace_period: 15s
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  bot:
    <<: *common
    command: [paced-start, kirocord, run, --config, /etc/kirocord/kirocord.toml]
    environment:
      DISCORD_BOT_TOKEN: ${DISCORD_BOT_TOKEN:?set it in .env}
      KIROCORD_HOST_TOKEN: ${KIROCORD_HOST_TOKEN:?set it in .env}
    volumes:
      # A folder: a mounted file would keep its old content when an editor saves by rename.
      - ./bot:/etc/kirocord:ro
      - bot:/home/kirocord
    mem_limit: 512m
    depends_on:
      host:
        condition: service_healthy

  host:
    <<: *common
    command: [kirocord, host, --config, /etc/kirocord/kirocord.toml]
    environment:
      KIROCORD_HOST_TOKEN: ${KIROCORD_HOST_TOKEN:?set it in .env}
      HEALTH_PORT: "8765"
      # Passed on only if it is set.
      KIRO_API_KEY:
    volumes:
      - ./host:/etc/kirocord:ro
      - host:/home/kirocord
    # Ten agents of up to 550 MB each.
    mem_limit: 6g
    pids_limit: 4096

volumes:
  bot:
  host:
