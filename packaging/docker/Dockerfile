# From the top of the repository:
#
#   docker build --file packaging/docker/Dockerfile --tag sluicegate:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
# A new named volume takes this directory's owner.
RUN groupadd --gid 10001 sluicegate \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/sluicegate sluicegate \
    && install -d -o 10001 -g 10001 -m 0750 /var/lib/sluicegate
# For TLS to a site or an issuer that a public authority vouches for.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /installed/bin/sluicegate /usr/local/bin/
COPY LICENSE /usr/share/doc/sluicegate/
COPY packaging/docker/sluicegate.toml /etc/sluicegate/

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/sluicegate
VOLUME /var/lib/sluicegate
ENV SLUICEGATE_CONFIG=/etc/sluicegate/sluicegate.toml
EXPOSE 9092 9640
ENTRYPOINT ["sluicegate"]
CMD ["serve"]
