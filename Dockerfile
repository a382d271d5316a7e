# Both images must be of the same Debian release: the binary links its libc and OpenSSL.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ make pkg-config libssl-dev zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package freshet \
    && install -s target/release/freshet /usr/local/bin/freshet \
    && rm -rf target

FROM ${RUNTIME_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 freshet \
    && useradd --uid 10001 --gid freshet --home-dir /var/lib/freshet --shell /usr/sbin/nologin freshet \
    && install -d -o freshet -g freshet /var/lib/freshet
COPY --from=build /usr/local/bin/freshet /usr/local/bin/freshet
COPY scripts/container-entrypoint.sh /usr/local/bin/freshet-entrypoint

# The data is one level below the volume, whose root may hold a lost+found.
ENV FRESHET_LISTEN=0.0.0.0:4566 \
    FRESHET_HTTP_LISTEN=0.0.0.0:5691 \
    FRESHET_DATA_DIR=/var/lib/freshet/data
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/freshet
VOLUME /var/lib/freshet
EXPOSE 4566 5691
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["freshet", "healthcheck"]
ENTRYPOINT ["freshet-entrypoint"]
CMD ["serve"]
