# The bot and its agents in separate containers. See docs/deploy/compose.md.
# Each service names its variables: an env_file would hand the Discord token to the agents.
name: kirocord

x-common: &common
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
    args:
      AGENT: ${AGENT:-kiro}
      MORE_AGENTS: ${MORE_AGENTS:-}
      PACKAGES: ${PACKAGES:-}
      KIRO_VERSION: ${KIRO_VERSION:-}
      KIRO_SHA256: ${KIRO_SHA256:-}
  restart: unless-stopped
  # kirocord may take 10 s to stop, which is all that Docker allows by default.
  stop_grace_period: 15s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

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
    tmpfs: ["/tmp:mode=1777,size=256m"]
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
      # Each is passed on only if it is set.
      KIRO_API_KEY:
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GEMINI_API_KEY:
      # For `ship`. No agent gets it.
      GH_TOKEN:
    volumes:
      - ./host:/etc/kirocord:ro
      - host:/home/kirocord
    tmpfs: ["/tmp:exec,mode=1777,size=4g"]
    # Ten agents, and /tmp, which counts as memory.
    mem_limit: 10g
    pids_limit: 4096

volumes:
  bot:
  host:
