# From the repository's root: docker build -f deploy/Dockerfile -t dragoman .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/dragoman && /opt/dragoman/bin/pip install --no-cache-dir ".[aws,vertex]"

FROM python:3.12-slim
# The embedded engine links to libgomp.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home dragoman \
    && install --directory --owner 10001 --group 10001 --mode 700 /data
COPY --from=build /opt/dragoman /opt/dragoman
ENV PATH=/opt/dragoman/bin:$PATH DRAGOMAN_DATA_DIR=/data/gateway DRAGOMAN_MODELS_DIR=/data/models
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8400
# Not urllib, which would go through HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8400); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["dragoman"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8400"]
