#!/bin/bash
# A private, loopback-only HTCondor pool from Debian's packages: the reference for behaviour and speed.
#
#   htcondor.sh install               unpack HTCondor under $HTCONDOR_ROOT (needs root, apt and patchelf)
#   htcondor.sh start HOME [CONFIG]   start a pool in the new folder HOME; `. HOME/env.sh` then gives condor_*
#   htcondor.sh stop HOME             stop that pool
#
# Debian 12 has no HTCondor, so this unpacks a newer suite's build and its libraries beside the system.
# HTCondor refuses jobs from root, so the daemons and commands run as the account `condorpeer`.
set -euo pipefail
root=${HTCONDOR_ROOT:-/opt/htcondor-peer}
suite=${HTCONDOR_SUITE:-forky}
account=condorpeer

install() {
  [[ -e $root/installed ]] && return
  command -v patchelf >/dev/null || { apt-get update -qq && apt-get install -y -qq patchelf; } >/dev/null
  id $account >/dev/null 2>&1 || useradd --system --user-group $account
  local apt mirror
  apt=$(mktemp -d)
  mirror=$(awk '/^URIs/ { print $2; exit }' /etc/apt/sources.list.d/debian.sources)
  mkdir -p "$apt"/{lists,archives}/partial "$root"/{usr/{bin,sbin,lib,lib64},wrappers}
  chmod 755 "$apt"
  : >"$apt/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$apt/list"
  local options=(-qq -oDir::Etc::sourcelist="$apt/list" -oDir::Etc::sourceparts=- -oDir::Cache="$apt"
    -oDir::State::Lists="$apt/lists" -oDir::State::status="$apt/status")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install -y --download-only --no-install-recommends condor >/dev/null
  for package in "$apt"/archives/*.deb; do dpkg -x "$package" "$root"; done

  local libs=$root/usr/lib/$(uname -m)-linux-gnu file
  while read -r file; do
    [[ -f $file && ! -L $file ]] && patchelf --print-interpreter "$file" >/dev/null 2>&1 || continue
    patchelf --set-interpreter "$(ls "$libs"/ld-linux*)" "$file"
    patchelf --force-rpath --set-rpath "$libs:$root/usr/lib:$root/usr/lib/condor:$libs/condor:$libs/systemd" "$file"
  done < <(dpkg-deb --fsys-tarfile "$apt"/archives/condor_*.deb | tar -t | grep -E '/(s?bin|libexec)/' | sed "s#^\.#$root#")
  find "$root"/usr/lib -name 'libcondor_utils*.so*' -o -name 'libclassad.so*' | while read -r file; do
    [[ -L $file ]] || patchelf --remove-rpath "$file"
  done

  for file in "$root"/usr/{bin,sbin}/{condor,classad}_*; do
    [[ -e $file ]] || continue
    cat >"$root/wrappers/${file##*/}" <<WRAPPER
#!/bin/sh
export PATH=$root/usr/bin:/usr/bin:/bin HOME=/nonexistent USER=$account
exec setpriv --reuid=$account --regid=$account --clear-groups $file "\$@"
WRAPPER
  done
  chmod +x "$root"/wrappers/*
  rm -rf "$apt"
  touch "$root/installed"
}

start() {
  install
  local home port
  home=$(realpath -m "$1")
  port=${COLLECTOR_PORT:-$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')}
  mkdir -p "$home"/{log,spool,execute,lock,run}
  cat >"$home/condor_config" <<CONFIG
RELEASE_DIR = $root/usr
LIBEXEC = $root/usr/libexec/condor
LOCAL_DIR = $home
LOCK = $home/lock
RUN = $home/run
LOCAL_CONFIG_FILE =
LOCAL_CONFIG_DIR =
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
NO_DNS = true
DEFAULT_DOMAIN_NAME = pool.test
UID_DOMAIN = pool.test
FILESYSTEM_DOMAIN = pool.test
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:$port
USE_SHARED_PORT = false
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = $account@*
ALLOW_DAEMON = $account@* condor@*
ALLOW_NEGOTIATOR = $account@* condor@*
ALLOW_ADMINISTRATOR = $account@* condor@*
QUEUE_SUPER_USERS = $account
RUNBENCHMARKS = false
STARTD_DETECT_GPUS =
use FEATURE : PartitionableSlot
BASE_CGROUP =
MAIL = /bin/true
DAGMAN_USE_STRICT = 0
DOCKER =
SINGULARITY =
ENABLE_URL_TRANSFERS = false
CONFIG
  [[ -z ${2:-} ]] || cat "$2" >>"$home/condor_config"
  chown -R $account: "$home"
  chmod 755 "$home"
  printf 'export CONDOR_CONFIG=%q\nexport PATH=%q:$PATH\n' "$home/condor_config" "$root/wrappers" >"$home/env.sh"
  . "$home/env.sh"
  (cd "$home" && condor_master -pidfile "$home/run/master.pid" </dev/null >/dev/null 2>&1)
  for _ in $(seq 300); do
    [[ -n $(condor_status -af Name 2>/dev/null) ]] && condor_q >/dev/null 2>&1 && return
    sleep 0.2
  done
  echo "the pool did not come up: see $home/log" >&2
  stop "$home"
  return 1
}

stop() {
  local pid
  pid=$(cat "$1/run/master.pid" 2>/dev/null) || return 0
  kill -QUIT "$pid" 2>/dev/null || return 0
  for _ in $(seq 300); do kill -0 "$pid" 2>/dev/null || return 0; sleep 0.1; done
}

case ${1:-} in
  install | start | stop) "$@" ;;
  *) sed -n '2,6s/^# \?//p' "$0" >&2; exit 2 ;;
esac
