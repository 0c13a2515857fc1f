# From the repository's root: docker build -f deploy/Dockerfile -t harness .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/harness \
    && /opt/harness/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 harness \
    && install -d -o harness -g harness /workspace \
    && install -d -o harness -g harness -m 700 /home/harness/.harness \
    && ln -s /opt/harness/bin/harness /usr/local/bin/harness \
    && ln -s /opt/harness/bin/rg /usr/local/bin/rg
COPY --from=build /opt/harness /opt/harness
COPY deploy/config.toml /etc/harness/config.toml
USER 1000:1000
ENV HOME=/home/harness
WORKDIR /workspace
EXPOSE 7420
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-I", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 7420); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
# tini collects the processes that commands leave behind.
ENTRYPOINT ["tini", "--"]
# The settings are copied only to a new volume, so that edits last.
CMD ["sh", "-ec", "mkdir -p ~/.harness; test -e ~/.harness/config.toml || cp /etc/harness/config.toml ~/.harness/; exec harness daemon run"]
