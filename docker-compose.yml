# Sheaf on MySQL and an emulated GCS bucket, for trying it out and for development.
#
#   docker compose up --build --wait
#   docker compose exec sheaf cat admin.token    # unless SHEAF_ADMIN_TOKEN was set
#
# Jobs run inside Sheaf's container, with BusyBox's tools and no sandbox, so only
# administrators' jobs run.
#
# Only Sheaf's port is published, and only on loopback: the emulator has no
# authentication, and MySQL's password is in this file.
name: sheaf

services:
  sheaf:
    build:
      context: .
      dockerfile: cmd/sheaf/Dockerfile
    init: true # reaps what jobs leave behind
    environment:
      SHEAF_LISTEN: 0.0.0.0:8080
      SHEAF_DATA_DIR: /var/lib/sheaf
      SHEAF_DB: mysql://sheaf:sheaf@mysql:3306/sheaf
      SHEAF_STORE: gs://sheaf/specs
      STORAGE_EMULATOR_HOST: gcs:4443
      SHEAF_ADMIN_TOKEN: ${SHEAF_ADMIN_TOKEN:-}
    ports:
      - 127.0.0.1:${SHEAF_PORT:-8080}:8080
    volumes:
      - sheaf-data:/var/lib/sheaf
    depends_on:
      mysql:
        condition: service_healthy
      gcs:
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
      interval: 5s
      timeout: 10s
      retries: 5
      start_period: 1m
    stop_grace_period: 70s # requests get a minute to finish, and jobs to stop
    restart: unless-stopped

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_DATABASE: sheaf
      MYSQL_USER: sheaf
      MYSQL_PASSWORD: sheaf
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes:
      - mysql-data:/var/lib/mysql
    healthcheck:
      # Over TCP, because the server that sets up a new volume answers on the socket.
      test: [CMD, mysql, --host=127.0.0.1, --user=sheaf, --password=sheaf, --execute=DO 1, sheaf]
      interval: 5s
      timeout: 5s
      retries: 5
      start_period: 3m
    stop_grace_period: 1m
    restart: unless-stopped

  gcs:
    image: fsouza/fake-gcs-server:1.56.1
    # A folder under the root is a bucket.
    entrypoint: [sh, -c]
    command:
      - >-
        mkdir -p /storage/sheaf &&
        exec fake-gcs-server -scheme http -port 4443 -log-level warn
        -backend filesystem -filesystem-root /storage
        -public-host gcs:4443 -external-url http://gcs:4443
    volumes:
      - gcs-data:/storage
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:4443/storage/v1/b/sheaf"]
      interval: 5s
      timeout: 5s
      retries: 5
      start_period: 30s
    restart: unless-stopped

volumes:
  sheaf-data:
  mysql-data:
  gcs-data:
