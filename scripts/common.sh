# Set-up shared by scripts/run and scripts/test. Progress goes to stderr.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has_nvidia_gpu() {
  [ -e /dev/nvidiactl ] || [ -e /usr/lib/wsl/lib/libcuda.so.1 ]
}

apt_install() {
  command -v apt-get >/dev/null || { echo "Please install: $*" >&2; return 1; }
  echo "Installing with apt: $*" >&2
  as_root apt-get update -qq >&2 && as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >&2
}

# once STAMP SOURCES COMMAND...: run the command unless it has succeeded with these sources in this folder.
once() {
  local stamp=$1 sum
  sum=$(cd "$root" && { pwd; cat $2; } | cksum)
  [ "$(cat "$stamp" 2>/dev/null)" = "$sum" ] || { "${@:3}" && echo "$sum" >"$stamp"; }
}

make_venv() {
  command -v cc >/dev/null || apt_install gcc libc6-dev
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv
  [ -x "$root/.venv/bin/pip" ] || python3 -m venv "$root/.venv"
}

# install_package [EXTRA]: pymiopen, editable, in the .venv that make_venv made.
install_package() {
  local extras=${1:-plot}
  if has_nvidia_gpu; then extras+=,cuda; fi
  compgen -G "$root/pymiopen/backends/cpu/_kernels*.so" >/dev/null || rm -f "$root"/.venv/installed-*
  once "$root/.venv/installed-$extras" "pyproject.toml pymiopen/backends/cpu/kernels/*" \
    "$root/.venv/bin/pip" install -q -e "$root[$extras]" >&2
  # Where PYTHONDONTWRITEBYTECODE is set, as in many containers, every new process would compile the sources again.
  "$root/.venv/bin/python" -m compileall -q "$root/pymiopen" >&2
}
