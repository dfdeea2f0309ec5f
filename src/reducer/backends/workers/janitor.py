"""Takes orders on stdin, and carries them out when stdin closes, which it does however the reducer ends."""

import contextlib
import os
import shutil
import signal
import sys
import time


def main() -> None:
    groups: set[int] = set()
    paths: list[bytes] = []
    for line in sys.stdin:
        order, _, encoded = line.partition(" ")
        subject = bytes.fromhex(encoded)
        if order == "watch":
            groups.add(int(subject))
        elif order == "forget":
            groups.discard(int(subject))
        else:
            paths.append(subject)
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for path in paths:
        # A process that is still dying can put a file back.
        for _ in range(20):
            shutil.rmtree(path, ignore_errors=True)
            if not os.path.exists(path):
                break
            time.sleep(0.05)


if __name__ == "__main__":
    main()
