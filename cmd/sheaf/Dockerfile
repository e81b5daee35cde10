# Build from the repository's root: docker build -f cmd/sheaf/Dockerfile .

FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/sheaf ./cmd/sheaf

# Alpine brings root certificates for GCS, sh for jobs and wget for health checks.
FROM alpine:3.24
RUN addgroup -g 10001 sheaf \
    && adduser -D -u 10001 -G sheaf -h /var/lib/sheaf sheaf \
    && chmod 0700 /var/lib/sheaf
COPY --from=build /out/sheaf /usr/local/bin/sheaf
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/sheaf
ENV SHEAF_LISTEN=0.0.0.0:8080 SHEAF_DATA_DIR=/var/lib/sheaf
VOLUME /var/lib/sheaf
EXPOSE 8080
# Also the image that copies a job's files in its pod, which gives only arguments.
ENTRYPOINT ["sheaf"]
CMD ["serve"]
