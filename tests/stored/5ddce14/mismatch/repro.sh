#!/bin/sh
# mismatch on cpu: non-finite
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

need iree-compile
need iree-run-module
python="${REPRO_PYTHON:-$(dirname "$(command -v iree-compile)")/python3}"
[ -x "$python" ] || python=python3
"$python" -c 'import numpy' || unknown "there is no python3 with NumPy"
step iree-compile repro.mlir --iree-hal-target-backends=llvm-cpu --iree-llvmcpu-target-cpu=generic -o "$work/repro.vmfb"
[ "$status" -eq 0 ] || unknown "it does not compile"
step iree-run-module --module="$work/repro.vmfb" \
  --device=local-task \
  --function=main \
  '--input=4xf32=0.5 -1.25 2.5 3.75' \
  --output=@"$work/0.npy"
[ "$status" -eq 0 ] || unknown "it does not run"
step "$python" compare.py "$work/0.npy"
[ "$status" -eq 0 ] && absent
said 'The results are wrong.' && present
unknown "the results cannot be compared"
