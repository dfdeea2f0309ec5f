#!/bin/sh
# test on test: test
# Exit status 1: the bug is present. 0: it is absent. 125: cannot tell.
cd "$(dirname "$0")" || exit 125
work=$(mktemp -d) || exit 125
trap 'rm -rf "$work"' EXIT
ulimit -c 0

present() { echo "The bug is present."; exit 1; }
absent() { echo "The bug is absent."; exit 0; }
unknown() { echo "Cannot tell: $1."; exit 125; }
need() { command -v "$1" >/dev/null || unknown "$1 is not on PATH"; }
step() { "$@" >"$work/log" 2>&1; status=$?; cat "$work/log"; }
said() { grep -qF -e "$1" "$work/log"; }
# A fix may cover the simplified form only.
absent() {
  [ -f as-found/repro.sh ] && { echo "Trying the form as found."; sh as-found/repro.sh; [ $? -eq 1 ] && exit 1; }
  echo "The bug is absent."; exit 0
}

export REDUCE_REPRO_FLAGS=
cp repro.mlir "$work"/model.mlir && cp inputs.npz "$work" || exit 125
[ -d inputs ] && cp inputs/*.npy "$work"
cd "$work" || exit 125
step grep -q tanh "$work"/model.mlir
case $status in 125 | 126 | 127) unknown "the test did not come to an answer" ;; esac
[ "$status" -eq 0 ] && present
absent
