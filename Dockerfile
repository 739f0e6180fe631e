FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /broker ./cmd/broker

# The user, folders and start script are where apache/kafka has them, so this image can take its place.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /broker /usr/local/bin/broker
COPY packaging/docker/run /etc/kafka/docker/run
RUN useradd --uid 1000 --create-home appuser \
 && install -d -o appuser -g root -m 0770 /var/lib/kafka/data /etc/kafka/secrets /mnt/shared/config
USER 1000
VOLUME /var/lib/kafka/data
EXPOSE 9092 19092 9080
HEALTHCHECK --interval=5s --timeout=5s --start-period=2m CMD ["broker", "health"]
CMD ["/etc/kafka/docker/run"]
