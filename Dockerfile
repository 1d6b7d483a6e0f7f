# The same layout as `cargo xtask image`, which needs no container engine: the binary, glibc and their licences.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package numaloom

# glibc stays dynamic, so that GPU libraries can be loaded at run time. Those link to libdl, libm, libpthread and librt.
RUN set -eu; \
    install -D target/release/numaloom /image/usr/bin/numaloom; \
    install -D -m 644 LICENSE /image/usr/share/doc/numaloom/LICENSE; \
    glibc="/lib/$(gcc -print-multiarch)"; \
    for file in $(ldd target/release/numaloom | grep -o '/[^ ]*') \
        "$glibc/libdl.so.2" "$glibc/libm.so.6" "$glibc/libpthread.so.0" "$glibc/librt.so.1"; do \
        install -D "$file" "/image$file"; \
    done; \
    for file in doc/libc6/copyright doc/libgcc-s1/copyright \
        common-licenses/GPL-2 common-licenses/GPL-3 common-licenses/LGPL-2.1; do \
        install -D -m 644 "/usr/share/$file" "/image/usr/share/$file"; \
    done

FROM scratch
COPY --from=build /image /
LABEL org.opencontainers.image.title="numaloom"
ENV PATH=/usr/bin
ENTRYPOINT ["/usr/bin/numaloom"]
