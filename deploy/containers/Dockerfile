# From the top of the checkout: docker build -f deploy/containers/Dockerfile -t dfcm .
FROM python:3.11-slim

# rasterio's wheel links to libexpat, which the slim image lacks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY dfcm /src/dfcm
RUN pip install --no-cache-dir "/src[all]"
COPY deploy/hosts/*.sh /usr/local/bin/

# Caches and spilled chunks go to /tmp, so that the rest can be read-only under any user.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000:1000
WORKDIR /data
CMD ["dfcm", "--help"]
