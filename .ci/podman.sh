# Source this as root, on a Debian machine that has Podman. It makes a base image from Debian's packages, and tells
# harness to build on that one, so that no registry is needed.
state="${PODMAN_STATE:-$PWD/build/podman}"
mkdir -p "$state"
if ! command -v mmdebstrap > /dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends mmdebstrap > /dev/null
fi
export CONTAINERS_CONF="$state/containers.conf"
cat > "$CONTAINERS_CONF" <<CONF
[containers]
netns="none"
default_ulimits=["nofile=4096:4096","nproc=4096:4096"]
[engine]
runtime="runc"
pull_policy="never"
CONF
if ! podman image exists localhost/base:bookworm; then
    mmdebstrap --quiet --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$state/base.tar"
    podman import --quiet --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
        "$state/base.tar" localhost/base:bookworm
    rm "$state/base.tar"
fi
HARNESS_BUILD_OPTIONS="--pull=never --network host --build-arg BASE_IMAGE=localhost/base:bookworm"
if [ -n "${PIP_CERT:-}" ]; then
    HARNESS_BUILD_OPTIONS+=" --secret id=ca,src=$PIP_CERT"
fi
if [ -d "${PIP_FIND_LINKS:-}" ]; then  # a folder with torch's CPU build stands in for PyTorch's index
    HARNESS_BUILD_OPTIONS+=" -v $PIP_FIND_LINKS:/wheels:ro --build-arg PIP_FIND_LINKS=/wheels"
    HARNESS_BUILD_OPTIONS+=" --build-arg TORCH_INDEX=https://pypi.org/simple"
fi
export HARNESS_BUILD_OPTIONS
