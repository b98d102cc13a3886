# The server's processes. Build from the top of the checkout: docker build -f deploy/Dockerfile .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml requirements.txt README.md caraway_entry.py hatch_build.py package.json package-lock.json ./
COPY caraway caraway
COPY console console
COPY scheduler scheduler
COPY static static
COPY templates templates
RUN python3 -m venv /opt/caraway \
    && /opt/caraway/bin/pip install --no-cache-dir --constraint requirements.txt .

FROM python:3.11-slim-bookworm
RUN install -d -o 999 -g 999 -m 700 /var/lib/caraway
COPY --from=build /opt/caraway /opt/caraway
ENV CARAWAY_HOME=/var/lib/caraway CARAWAY_LOG_FORMAT=json HOME=/var/lib/caraway
USER 999:999
VOLUME /var/lib/caraway
EXPOSE 8000
ENTRYPOINT ["/opt/caraway/bin/caraway"]
CMD ["web", "--host", "0.0.0.0", "--port", "8000"]
