# BINARY says where the program comes from:
#   compiled  built here, for any platform, without emulation
#   prebuilt  copied from bin/linux-ARCH/fedset. This pulls no image, and so has no public certificate
#             authorities: every kubeconfig that it is given must name its own.
ARG BINARY=compiled
ARG GO_IMAGE=golang:1.26

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN --mount=type=cache,target=/go/pkg/mod go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=devel
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/fedset/fedset/internal/version.Version=$VERSION" -o /fedset ./cmd/fedset

FROM scratch AS compiled
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /fedset /fedset

FROM scratch AS prebuilt
ARG TARGETARCH
COPY --chmod=0755 bin/linux-$TARGETARCH/fedset /fedset

FROM $BINARY
ARG VERSION=devel
LABEL org.opencontainers.image.title=fedset \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.licenses=Apache-2.0
COPY LICENSE /LICENSE
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/fedset"]
