# shellcheck shell=bash
# What scripts/site and scripts/demo share: ports, the binary, and servers in the background.
# Whoever sources it sets `data`, the directory for logs, before it launches anything.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
offset=${PORT_OFFSET:-0}
data=
launched=()

fail() {
  echo "error: $*" >&2
  exit 1
}

if [[ ! $offset =~ ^(0|[1-9][0-9]{0,4})$ ]] || ((offset > 55000)); then
  fail "PORT_OFFSET must be a number up to 55000, such as 1000"
fi

# loopback PORT: its address, moved by the offset.
loopback() {
  echo "127.0.0.1:$(($1 + offset))"
}

# Or else a health check might be answered by a stranger, and records might go to one.
require_free() {
  local address
  for address; do
    if (: <>"/dev/tcp/${address/://}") 2>/dev/null; then
      fail "$address is taken; stop what listens there, or set PORT_OFFSET"
    fi
  done
}

find_sluicegate() {
  if [[ -z ${SLUICEGATE:-} ]]; then
    command -v cargo >/dev/null || fail "cargo is not installed; install it, or set SLUICEGATE"
    (cd "$root" && cargo build --release --locked --target-dir target)
    SLUICEGATE=$root/target/release/sluicegate
  fi
  command -v "$SLUICEGATE" >/dev/null || fail "SLUICEGATE names $SLUICEGATE, which is no program"
}

# launch NAME COMMAND...: in its own process group, so that Ctrl-C reaches only this script.
launch() {
  set -m
  "${@:2}" </dev/null >>"$data/$1.log" 2>&1 &
  launched+=($!)
  set +m
}

# await NAME PID COMMAND...: tries COMMAND until it succeeds, for as long as the process lives.
await() {
  local deadline=$((SECONDS + 90))
  until "${@:3}" >/dev/null 2>&1; do
    if ! kill -0 "$2" 2>/dev/null || ((SECONDS > deadline)); then
      tail -n 3 "$data/$1.log" >&2
      fail "$1 did not start"
    fi
    sleep 0.1
  done
}

# The last to start is the first to stop, since it may need the others for that.
stop_launched() {
  trap '' INT TERM HUP
  local index
  for ((index = ${#launched[@]} - 1; index >= 0; index--)); do
    if kill -- "-${launched[index]}" 2>/dev/null; then wait "${launched[index]}" || true; fi
  done
}
