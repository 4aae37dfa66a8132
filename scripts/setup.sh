# Sourced by the scripts beside it: makes .venv and installs Debian or Ubuntu packages.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.." && pwd)
VENV=$ROOT/.venv
# shellcheck disable=SC2034
mapfile -t QT_PACKAGES <"$ROOT/resources/qt-packages.txt"

say() { printf '%s\n' "$@" >&2; }

fail() {
    say "$@"
    exit 1
}

# Runs a command as root, and asks for a password only where someone can give one.
as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif ! command -v sudo >/dev/null; then
        return 1
    elif sudo -n true 2>/dev/null || { [ -t 0 ] && id -nG | grep -qwE 'sudo|admin|wheel'; }; then
        sudo -E "$@"
    else
        return 1
    fi
}

# Installs those of the packages that are missing. Where it may not, prints the command and fails.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu. If something is missing, install your system's form of:" "    $*"
        return 1
    fi
    local installed package missing=()
    # A renamed package, such as libglib2.0-0t64, still provides its old name.
    installed=$(dpkg-query -W -f='${db:Status-Abbrev}${Package} ${Provides}\n' | grep '^.i' | tr ' ,' '\n')
    for package in "$@"; do
        grep -qxF -- "$package" <<<"$installed" || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return 0

    say "These system packages are needed: ${missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    if as_root true; then
        as_root "${apt[@]}" update >/dev/null || true # one broken source need not stop the rest
        as_root "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null && return 0
    fi
    say "They could not be installed from here. To install them, run:" \
        "    sudo apt-get update && sudo apt-get install -y --no-install-recommends ${missing[*]}"
    return 1
}

# Unpacks packages into a folder without installing them, so that no service is set up or started.
# ARCHITECTURE may name another machine's.
unpack_packages() {
    local folder=$1 scratch status=0
    shift
    scratch=$(mktemp -d)
    (
        cd "$scratch" && mkdir -p lists/partial "$folder" || exit 1
        own_lists=(-o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch")
        [ -z "${ARCHITECTURE:-}" ] || own_lists+=(-oAPT::Architecture{,s}="$ARCHITECTURE")
        { [ -z "${ARCHITECTURE:-}" ] && apt-get download "$@"; } ||
            { apt-get "${own_lists[@]}" update; apt-get "${own_lists[@]}" download "$@"; } || exit 1
        for package in *.deb; do dpkg-deb -x "$package" "$folder" || exit 1; done
    ) >/dev/null 2>&1 || status=1
    rm -rf "$scratch"
    return $status
}

# A Python after 3.13 is the last resort: Halide 21, which the tests need, has no build for it.
find_python() {
    local name newest
    for newest in 13 99; do
        for name in ${PYTHON:-python3 python3.13 python3.12 python3.11 python python3.14}; do
            if "$name" -c "import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, $newest))" 2>/dev/null; then
                echo "$name"
                return
            fi
        done
    done
    fail "Lanescope needs Python 3.11 or later. Install it, or name it in the variable PYTHON."
}

# Debian's Python has no pip until python3-venv is installed. Without root, pip can still come
# from the system's own pip, or from Debian's package of it, unpacked in a temporary folder.
borrow_pip() {
    local python=$1 folder=$2 scratch wheel status=0
    "$python" -m venv --clear --without-pip "$folder" || return 1
    "$python" -m pip --python "$folder/bin/python" install -q pip 2>/dev/null && return 0
    scratch=$(mktemp -d)
    unpack_packages "$scratch" python3-pip-whl &&
        wheel=$(echo "$scratch"/usr/share/python-wheels/pip-*.whl) &&
        "$folder/bin/python" "$wheel/pip" install --no-index "$wheel" >/dev/null 2>&1 || status=1
    rm -rf "$scratch"
    return $status
}

make_environment() {
    local folder=$1 python package advice
    python=$(find_python) || exit 1
    if ! "$python" -c 'import ensurepip' 2>/dev/null; then
        package=$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
        if ! advice=$(install_packages "$package" 2>&1); then
            borrow_pip "$python" "$folder" || fail "$advice"
            return
        fi
    fi
    "$python" -m venv --clear "$folder"
}

# Installs the checkout into .venv, with an extra or none, unless that is already done.
install_project() {
    local extra=$1 state
    local stamp=$VENV/lanescope${extra:+-$extra}.stamp
    state="$ROOT $(cat "$ROOT/pyproject.toml" "$ROOT/constraints.txt" | cksum)"
    if [ -x "$VENV/bin/python" ] && [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$state" ]; then
        return
    fi
    say "Setting up $VENV. The first time takes a minute or two."
    "$VENV/bin/python" -m pip --version >/dev/null 2>&1 || make_environment "$VENV"
    if [ -n "$extra" ] && "$VENV/bin/python" -c 'import sys; sys.exit(sys.version_info < (3, 14))'; then
        fail "The tests compare with Halide 21, which has no build for this Python." \
            "Install Python 3.11, 3.12 or 3.13, delete $VENV, and run this again."
    fi
    (cd "$ROOT" && pip_in "$VENV" install -c constraints.txt -e ".${extra:+[$extra]}") ||
        fail "The Python packages could not be installed: see pip's message above."
    echo "$state" | tee "$VENV/lanescope.stamp" >"$stamp"
}

# Tries once for each environment, so that a system with no wheel does not wait at every start.
install_halide() {
    local stamp=$VENV/halide.stamp
    cmp -s "$stamp" "$VENV/lanescope.stamp" && return
    cp "$VENV/lanescope.stamp" "$stamp"
    pip_in "$VENV" install --only-binary :all: -c "$ROOT/constraints.txt" halide 2>/dev/null
}

pip_in() {
    "$1/bin/python" -m pip --quiet --disable-pip-version-check "${@:2}" >&2
}
