FROM rust:1.95-trixie AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
RUN cargo build --release --locked

# glibc, libgcc and CA certificates, and no shell. Its glibc must be no older than the builder's.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /src/target/release/snug /snug
USER 65532:65532
ENTRYPOINT ["/snug"]
