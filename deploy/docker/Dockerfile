# One image for the bot and for agent hosts. The build context is the repository's root.
# Most agents need Node.js 22, and Kiro CLI needs glibc 2.34 or newer, which rules out Alpine.
ARG BASE=node:22-bookworm-slim

FROM $BASE AS base
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates curl gh git git-lfs jq make openssh-client python-is-python3 python3-venv \
      ripgrep sqlite3 tini unzip \
 && rm -rf /var/lib/apt/lists/*

FROM base AS kirocord
COPY deploy/constraints.txt /src/
RUN python -m venv /opt/kirocord \
 && /opt/kirocord/bin/pip install --no-cache-dir --requirement /src/constraints.txt
COPY LICENSE README.md pyproject.toml aliases.toml /src/
COPY acp /src/acp
COPY bot /src/bot
RUN /opt/kirocord/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[buzz]"

FROM base AS agents
# The default agent's preset, and those of further agents, with spaces between them.
ARG AGENT=kiro
ARG MORE_AGENTS
# Kiro needs the first two. docs/deploy/compose.md shows how to read them from its manifest.
ARG KIRO_VERSION
ARG KIRO_SHA256
ARG KIRO_DOWNLOADS
COPY deploy/install-agents deploy/install-kiro /usr/local/bin/
RUN install-agents /opt/agents $AGENT $MORE_AGENTS

FROM base
# Debian's packages for your project, such as "golang gcc": the agent can't install any.
ARG PACKAGES
RUN if [ -n "$PACKAGES" ]; then \
      apt-get update \
      && apt-get install --yes --no-install-recommends $PACKAGES \
      && rm -rf /var/lib/apt/lists/*; \
    fi
RUN groupadd --gid 10001 kirocord \
 && useradd --uid 10001 --gid 10001 --create-home --shell /bin/bash kirocord \
 && install -d -o kirocord -g kirocord /home/kirocord/workspace \
 && ln -s /opt/kirocord/bin/kirocord /usr/local/bin/kirocord
COPY --from=agents /opt/agents /usr/local
COPY --from=kirocord /opt/kirocord /opt/kirocord
COPY deploy/docker/paced-start /usr/local/bin/

ARG AGENT=kiro
ENV HOME=/home/kirocord USER=kirocord LANG=C.UTF-8 HEALTH_PORT=8080 KIROCORD_AGENT=$AGENT
# So that `kirocord doctor` finds the configuration without an option.
WORKDIR /etc/kirocord
USER 10001:10001
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
  CMD curl --fail --silent --noproxy '*' "http://127.0.0.1:$HEALTH_PORT/healthz" || exit 1
ENTRYPOINT ["tini", "--"]
CMD ["kirocord", "run", "--config", "/etc/kirocord/kirocord.toml"]
