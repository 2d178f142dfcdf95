# A server as docs/deploy/systemd.md expects it, with Kiro's stand-in and without kirocord.
# The tests install that where there is no network, so pip finds what it needs in /wheels.
ARG BASE
FROM $BASE
RUN apt-get update \
 && apt-get install --yes --no-install-recommends curl dbus git python3-venv sudo systemd unzip
COPY old/deploy/constraints.txt /tmp/old.txt
COPY new/deploy/constraints.txt /tmp/new.txt
RUN python3 -m venv /tmp/venv \
 && /tmp/venv/bin/pip download --dest /wheels --requirement /tmp/old.txt \
 && /tmp/venv/bin/pip download --dest /wheels --requirement /tmp/new.txt hatchling \
 && printf '[global]\nno-index = true\nfind-links = /wheels\n' > /etc/pip.conf
COPY . /src
ARG KIRO_VERSION
ARG KIRO_SHA256
ARG KIRO_DOWNLOADS
RUN /src/new/deploy/install-kiro "$KIRO_VERSION" "$KIRO_SHA256" /usr/local/bin
