# One image for the bot and for agent hosts. The build context is the repository's root.
# Kiro CLI needs glibc 2.34 or newer, which rules out Alpine.
FROM python:3.11-slim-bookworm AS base
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates curl git openssh-client sqlite3 tini unzip \
 && rm -rf /var/lib/apt/lists/*

FROM base AS kiro
# Both are required. docs/deploy/compose.md shows how to read them from Kiro's manifest.
ARG KIRO_VERSION
ARG KIRO_SHA256
COPY deploy/install-kiro /usr/local/bin/
RUN install-kiro "$KIRO_VERSION" "$KIRO_SHA256" /opt/kiro

FROM base AS kirocord
COPY LICENSE README.md pyproject.toml aliases.toml /src/
COPY acp /src/acp
COPY bot /src/bot
RUN python -m venv /opt/kirocord && /opt/kirocord/bin/pip install --no-cache-dir "/src[buzz]"

FROM base
# Add your project's compilers and tools here: the agent can't install system packages.
RUN groupadd --gid 10001 kirocord \
 && useradd --uid 10001 --gid 10001 --create-home --shell /bin/bash kirocord \
 && install -d -o kirocord -g kirocord /home/kirocord/workspace \
 && ln -s /opt/kirocord/bin/kirocord /usr/local/bin/kirocord
COPY --from=kiro /opt/kiro/kiro-cli /usr/local/bin/
COPY --from=kirocord /opt/kirocord /opt/kirocord
COPY deploy/docker/paced-start /usr/local/bin/

ENV HOME=/home/kirocord USER=kirocord LANG=C.UTF-8 HEALTH_PORT=8080
# So that `kirocord doctor` finds the configuration without an option.
WORKDIR /etc/kirocord
USER 10001:10001
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
  CMD curl --fail --silent --noproxy '*' "http://127.0.0.1:$HEALTH_PORT/healthz" || exit 1
ENTRYPOINT ["tini", "--"]
CMD ["kirocord", "run", "--config", "/etc/kirocord/kirocord.toml"]
