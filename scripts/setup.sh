# Sourced by the other scripts, which set $root. Installs the pinned versions into $venv whenever they change.
# Everything that it prints goes to standard error, so that a command's own output stays clean.

venv=${FORETRAIL_VENV:-$root/.venv}

is_recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

make_venv() {
    for python in ${PYTHON:-} python3 python3.13 python3.12 python3.11 python; do
        if is_recent "$python"; then
            # Debian's Python lacks ensurepip until python3-venv is installed, and says so here.
            "$python" -m venv "$venv" >&2 && return
        fi
    done
    echo "Foretrail needs Python 3.11 or later, with its venv module. Set PYTHON if it is not on the PATH." >&2
    exit 1
}

# set_up NAME EXTRAS: NAME labels this set of packages.
set_up() {
    stamp=$venv/installed-$1
    wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    if [ -x "$venv/bin/python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    echo "Installing Foretrail into $venv" >&2
    "$venv/bin/python" -m pip --version >/dev/null 2>&1 || make_venv
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --constraint constraints.txt --editable ".$2") >&2 </dev/null
    echo "$wanted" >"$stamp"
}
