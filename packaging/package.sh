#!/usr/bin/env bash
# package.sh BUILD OUTPUT: builds the source tarball of the last commit, and the Debian packages from it.
# BUILD is a configured Meson build directory, whose compiler also builds the packages.
set -euo pipefail
build=$1
mkdir -p "$2"
output=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

version=$(meson introspect --projectinfo "$build" | python3 -c 'import json, sys; print(json.load(sys.stdin)["version"])')
compiler=$(python3 "$(dirname "$0")/print_compiler.py" "$build")
date=$(git -C "$(dirname "$0")" log -1 --format=%cD)
tarball=$build/meson-dist/pgtangle-$version.tar.xz
meson dist -C "$build" --no-tests
cp "$tarball" "$tarball.sha256sum" "$output"
cp "$tarball" "$work/pgtangle_$version.orig.tar.xz"
tar -C "$work" -xf "$tarball"
cd "$work/pgtangle-$version"

# Fills in the version and the build dependencies. Debian's build-essential implies gcc and libc6-dev.
cp -r packaging/debian .
needs=$(grep -Ev '^(#|$|gcc$|libc6-dev$)' packaging/needs/build | sort -u | paste -sd,)
sed "s/@BUILD_NEEDS@/$needs/" debian/control.in >debian/control
rm debian/control.in
cp LICENSE debian/copyright
cat >debian/changelog <<END
pgtangle ($version-1) unstable; urgency=medium

  * Release $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $date
END

build_profiles=()
dpkg-query -W -f '${db:Status-Status}' gcc-16 2>/dev/null | grep -qx installed ||
    build_profiles=(--build-profiles=pkg.pgtangle.external-gcc)
CC=$compiler dpkg-buildpackage --no-sign "${build_profiles[@]}"
cp "$work"/*.{deb,dsc,tar.xz} "$output"
