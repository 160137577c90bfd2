#!/usr/bin/env bash
# Installs the last commit from the Debian packages, and then from source by a git URL. Each time, with the
# checkout gone, an ordinary user must find a deadlock and open its report in Chromium. Run it as root on
# Debian, with GCC 16 in CC or on PATH; it uninstalls afterwards.
set -euo pipefail
umask 022
url=file://$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
packages=(pgtangle libpgtangle-dev libpgtangle0)

fail() {
    echo "check_install: $*" >&2
    exit 1
}

((EUID == 0)) || fail "run it as root, since it installs packages"
command -v chromium >/dev/null || fail "install chromium first"
if dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -x installed >/dev/null; then
    fail "pgtangle's packages are installed already; remove them first"
fi

work_directory=$(mktemp -d)
trap 'dpkg --purge "${packages[@]}" >/dev/null 2>&1; rm -rf "$work_directory"' EXIT
chmod 755 "$work_directory"
cd "$work_directory"

cat >transfer.sql <<'END'
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @actor ana from=1 to=2
-- @actor bo from=2 to=1
BEGIN;
UPDATE accounts SET balance = balance - 10 WHERE id = :from;
UPDATE accounts SET balance = balance + 10 WHERE id = :to;
COMMIT;
END

# Runs a command, and shows its output only if it fails.
run_quietly() {
    "$@" >"$work_directory/log" 2>&1 || { cat "$work_directory/log" >&2 && fail "failed: $*"; }
}

# verify_as_user PREFIX
verify_as_user() {
    local home status=0
    home=$(mktemp -d "$work_directory/home.XXXXXX")
    chown nobody "$home"
    # With CC=false, the check fails unless it uses the installed server module.
    local as_user=(setpriv --reuid nobody --regid nogroup --clear-groups
        env -i CC=false "HOME=$home" "PATH=$1/bin:/usr/bin:/bin")

    # A compiler outside /usr must not make the program depend on the compiler's own libraries.
    if readelf -d "$1/bin/pgtangle" | grep -E 'RPATH|RUNPATH'; then
        fail "$1/bin/pgtangle has a run path; see \"Getting GCC 16\" in docs/install.md"
    fi
    "${as_user[@]}" pgtangle --version
    "${as_user[@]}" pgtangle check transfer.sql >report || status=$?
    cat report
    if ((status != 1)) || ! grep -q deadlock report; then
        fail "$1: pgtangle check exited with $status, and should have found a deadlock"
    fi

    "${as_user[@]}" pgtangle check --format html transfer.sql >report.html || (($? == 1))
    "${as_user[@]}" chromium --headless=new --disable-background-networking --disable-component-update \
        --host-resolver-rules='MAP * ~NOTFOUND' --dump-dom "file://$work_directory/report.html" >page 2>log
    # Only the page's own script marks a row as the current one.
    if ! grep -q 'class="row current"' page || ! grep -q 'ERROR 40P01' page; then
        fail "$1: the HTML report did not open"
    fi
}

echo "== From the Debian packages"
git clone -q "$url" checkout
run_quietly checkout/dev package
mv checkout/build/packages .
compiler=$(python3 checkout/packaging/print_compiler.py checkout/build)
rm -rf checkout
dpkg-deb --contents packages/pgtangle_*.deb | grep 'usr/lib/pgtangle/pgtangle-[0-9]*\.so$' ||
    fail "the package pgtangle has no server module"
if dpkg-deb --field packages/pgtangle_*.deb Pre-Depends Depends Recommends | grep -E -- '-dev|gcc-[0-9]'; then
    fail "the package pgtangle depends on a compiler or on header files"
fi
run_quietly apt-get install -y --no-install-recommends ./packages/{pgtangle,libpgtangle0,libpgtangle-dev}_*.deb
verify_as_user /usr
read -ra flags < <(pkg-config --cflags --libs pgtangle)
run_quietly "$compiler" -std=c23 /usr/share/doc/pgtangle/examples/library/transfer.c "${flags[@]}" -o example
run_quietly dpkg --purge "${packages[@]}"

echo "== From $url"
git clone -q "$url" checkout
run_quietly checkout/dev build
run_quietly meson configure checkout/build --prefix "$work_directory/prefix"
run_quietly meson install -C checkout/build
rm -rf checkout
verify_as_user "$work_directory/prefix"

echo "Both installations found the deadlock and opened its report."
