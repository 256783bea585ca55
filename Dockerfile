FROM rust:1.100-bookworm AS build
# The second line is what the image takes its files from. Naming those packages brings them up to date.
RUN apt-get update \
 && apt-get install -y --no-install-recommends g++ make pkg-config libssl-dev zlib1g-dev \
      ca-certificates libc6 libgcc-s1 libssl3 zlib1g \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p weir

# The whole image: weir, the libraries that it links, and the CA roots where OpenSSL looks for them. Each package's
# record is there for vulnerability scanners, and its copyright file, like each crate's, for the licence.
WORKDIR /image
RUN set -eu; \
    install -D /src/target/release/weir usr/local/bin/weir; \
    for file in $(ldd usr/local/bin/weir | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt /etc/os-release; do \
      mkdir -p ".${file%/*}"; \
      cp -L "$file" ".$file"; \
    done; \
    mkdir -p usr/lib/ssl var/lib/dpkg/status.d; \
    ln -s /etc/ssl/certs/ca-certificates.crt usr/lib/ssl/cert.pem; \
    for package in ca-certificates libc6 libgcc-s1 libssl3 zlib1g; do \
      dpkg-query --status "$package" > "var/lib/dpkg/status.d/$package"; \
      install -D -m 644 "/usr/share/doc/$package/copyright" "usr/share/doc/$package/copyright"; \
    done; \
    (cd "$CARGO_HOME"/registry/src/* && find . -maxdepth 3 -type f -iregex '.*/\(licen[cs]e\|notice\|copying\)[^/]*' \
      -exec install -D -m 644 {} /image/usr/share/doc/weir/crates/{} \;); \
    echo 'hosts: files dns' > etc/nsswitch.conf; \
    echo 'weir:x:65532:65532::/nonexistent:/sbin/nologin' > etc/passwd; \
    echo 'weir:x:65532:' > etc/group

FROM scratch
COPY --from=build /image /
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["/usr/local/bin/weir"]
CMD ["run"]
