# From the repository's root: docker build -f deploy/Dockerfile -t mosey:0.1.0 .

# Has the C compiler and the `make` that aws-lc, jemalloc and SQLite need.
FROM rust:1.95.0-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --bin mosey && cp target/release/mosey /mosey

FROM debian:12.13-slim AS plain
# wget is for health checks. A new volume takes the owner of the folder that it is mounted on.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates wget \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 mosey \
    && useradd --uid 10001 --gid 10001 --home-dir /mosey --no-create-home mosey \
    && install -d -o mosey -g mosey /mosey /mosey/mosey-data /keys
COPY --from=build /mosey /usr/local/bin/mosey
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /mosey
EXPOSE 7474 7475
ENTRYPOINT ["mosey"]
CMD ["--help"]

# With Chromium: add --target browser.
FROM plain AS browser
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends chromium fonts-noto-cjk fonts-noto-color-emoji fonts-noto-core fonts-liberation \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001

# Last, so that it is the default.
FROM plain
