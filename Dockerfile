# Both builds run on the builder's own platform, and Go cross-compiles.
FROM --platform=$BUILDPLATFORM golang:1.26 AS daemon
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /offloader ./cmd/offloader

FROM --platform=$BUILDPLATFORM maven:3.9-eclipse-temurin-17 AS plugin
WORKDIR /src
COPY plugin/pom.xml ./
COPY plugin/src/main src/main
RUN mvn --batch-mode --quiet -Dmaven.test.skip package

FROM busybox:1.37-musl AS tools

FROM gcr.io/distroless/static-debian12:nonroot
# An init container hands the plugin to the broker with this cp.
COPY --from=tools /bin/cp /bin/cp
COPY --from=plugin /src/target/offloader-plugin.nar /offloader/offloader-plugin.nar
COPY --from=daemon /offloader /usr/local/bin/offloader
# Every command finds settings that are mounted at /offloader/conf/offload.conf.
WORKDIR /offloader
USER 65532:65532
EXPOSE 8090
ENTRYPOINT ["/usr/local/bin/offloader"]
CMD ["run"]
