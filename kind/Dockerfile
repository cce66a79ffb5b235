# The plugin and the webhook: one static binary, for whatever platform the engine runs.
#   docker build -f kind/Dockerfile -t chipless .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /chipless
COPY Cargo.toml Cargo.lock README.md ./
COPY benches benches
COPY crates crates
COPY examples examples
COPY kind kind
COPY src src
# chipless-plugin is smaller, but cannot run the fuzzer.
ARG PROGRAM=chipless
RUN kind/build-static /static-chipless $PROGRAM

FROM scratch
COPY --from=build /static-chipless /chipless
ENTRYPOINT ["/chipless"]
