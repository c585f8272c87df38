#!/bin/sh
# Usage: fresh_root.sh LLAMA_PREFIX MODEL, or fresh_root.sh --test CMAKE_FLAGS
#
# Does what a new user would, in two fresh Debian roots. In one, the README's commands build the
# present commit and serve MODEL with the llama.cpp under LLAMA_PREFIX, such as build/hosts/9222.
# The other gets only the .deb from there, and must do the same, then link and build with no optional
# package. This takes root, a Debian mirror ($MIRROR, or debootstrap's) and ten minutes.
#
# With --test, it runs `make test` in one such root instead, to find what the tests need and do not
# install. The root gets this machine's micromamba, if there is one. The flags may be empty.
set -eu

[ $# = 2 ] || { sed -n 's/^# \(Usage\)/\1/p' "$0" >&2 && exit 2; }
# The mounts below end with this namespace, and stay out of the way of removing the roots.
if [ -z "${FRESH_ROOTS:-}" ]; then
    "$(dirname "$0")/packages.sh" install debootstrap
    FRESH_ROOTS=$(mktemp -d)
    export FRESH_ROOTS
    trap 'rm -rf --one-file-system "$FRESH_ROOTS"' EXIT
    unshare --mount "$0" "$@"
    exit
fi

project=$(cd "$(dirname "$0")/.." && pwd)
llama='' model=''
[ "$1" = --test ] || llama=$(realpath "$1") model=$(realpath "$2")

enter() {
    root=$FRESH_ROOTS/$1
    for folder in proc sys dev; do mount --rbind "/$folder" "$root/$folder"; done
    [ -z "$llama" ] || mount --bind -o ro "$llama" "$root/opt/llama"
}

as_user() {
    echo "\$ $1" >&2
    chroot --userspec=user:user "$root" env -i HOME=/home/user PATH=/usr/bin:/bin:/opt/llama/bin \
        sh -ec "cd; $1"
}

apt_install() { as_user "sudo DEBIAN_FRONTEND=noninteractive apt-get install -qy $* >/dev/null"; }

# serve TUNEMUL: one request, which must have run on our kernels.
serve() {
    as_user "TUNEMUL_LOG=info $1 run -- llama-server -m model.gguf --host /tmp/llama.sock 2>log &
        curl -fsS --retry 60 --retry-delay 1 --retry-all-errors --unix-socket /tmp/llama.sock \
            -d '{\"prompt\": [1, 5, 6, 7], \"n_predict\": 1}' localhost/completion >answer || cat log
        kill \$! && wait
        grep tokens_predicted answer >/dev/null
        grep 'tunemul: ran [1-9]' log"
}

base=$FRESH_ROOTS/source
/usr/sbin/debootstrap --variant=minbase --include=sudo,curl stable "$base" ${MIRROR:+"$MIRROR"} |
    tail -n 1
cp /etc/hosts "$base/etc"
chroot "$base" useradd --create-home user
echo 'user ALL=(ALL) NOPASSWD: ALL' >"$base/etc/sudoers.d/user"
mkdir "$base/opt/llama"
git -C "$project" bundle create --quiet "$base/home/user/tunemul.bundle" HEAD

if [ "$1" = --test ]; then
    if micromamba=$(command -v micromamba); then install "$micromamba" "$base/usr/bin"; fi
    # pip and micromamba reach their registries as this machine does, perhaps through a mirror.
    install -m 644 /etc/ssl/certs/ca-certificates.crt "$base/opt/trusted.crt"
    trust='PIP_CERT=/opt/trusted.crt MAMBA_SSL_VERIFY=/opt/trusted.crt'
    enter source
    apt_install --no-install-recommends git make
    as_user 'git clone --quiet tunemul.bundle'
    as_user "cd tunemul; $trust make test CMAKE_FLAGS='$2'"
    echo "Passed."
    exit
fi

install -m 644 "$model" "$base/home/user/model.gguf"
cp -a "$base" "$FRESH_ROOTS/package"

enter source
apt_install --no-install-recommends git make
as_user 'git clone --quiet tunemul.bundle'
as_user 'cd tunemul; bash -c "time make run MODEL=~/model.gguf"'
serve tunemul/build/bin/tunemul
as_user 'cd tunemul; scripts/packages.sh install deb; cd build; cpack -G DEB'
cp "$root"/home/user/tunemul/build/*.deb "$FRESH_ROOTS/package/tmp"

enter package
apt_install --no-install-recommends '/tmp/tunemul_*.deb'
as_user 'tunemul tune model.gguf --effort quick --max-batch 4'
serve tunemul
apt_install --no-install-recommends g++ pkg-config git make cmake
as_user 'git clone --quiet tunemul.bundle'
caller='tunemul/tests/release/caller.c'
profile='tunemul/tests/data/profile-version-1.json'
as_user "c++ -x c++ $caller \$(pkg-config --cflags --libs tunemul); ./a.out $profile"
apt_install --no-install-recommends libhwloc-dev libjansson-dev
as_user "cc $caller \$(pkg-config --cflags --libs tunemul-static); ./a.out $profile"
as_user 'cd tunemul; make CMAKE_FLAGS="-DTUNEMUL_ROLLED=ON -DTUNEMUL_WERROR=ON" >/dev/null'
as_user 'tunemul/build/bin/tunemul devices'
echo "Passed."
