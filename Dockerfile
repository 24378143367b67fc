FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/magpie ./cmd/magpie

FROM debian:13-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git \
    python3 python-is-python3 python3-venv python3-pandas python3-matplotlib python3-docx python3-openpyxl fonts-noto-cjk \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin magpie \
 && install -d -o magpie -g magpie -m 700 /data \
 && install -d /etc/magpie
COPY --from=build /out/magpie /usr/local/bin/magpie
COPY --chown=magpie:magpie config.yaml /etc/magpie/config.yaml

# Every command finds config.yaml in the working directory, and that file takes its data_dir from here.
WORKDIR /etc/magpie
ENV STATE_DIRECTORY=/data
VOLUME /data
USER 10001:10001
ENTRYPOINT ["magpie"]
CMD ["run"]
