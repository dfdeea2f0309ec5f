"""Takes orders on stdin, and carries them out when stdin closes, which it does however the reducer ends."""

import contextlib
import os
import shutil
import signal
import sys
import time


def move_up(folder: str) -> None:
    """Moves each file of a folder to the same place under the folder's parent, and removes the folder."""
    for place, _, names in os.walk(folder, topdown=False):
        target = os.path.join(os.path.dirname(folder), os.path.relpath(place, folder))
        os.makedirs(target, exist_ok=True)
        for name in names:
            os.replace(os.path.join(place, name), os.path.join(target, name))
        os.rmdir(place)


def main() -> None:
    """Collects the orders, and then carries them out."""
    groups: set[int] = set()
    paths: list[bytes] = []
    moves: list[bytes] = []
    for line in sys.stdin:
        order, _, encoded = line.partition(" ")
        subject = bytes.fromhex(encoded)
        if order == "watch":
            groups.add(int(subject))
        elif order == "forget":
            groups.discard(int(subject))
        elif order == "move":
            moves.append(subject)
        else:
            paths.append(subject)
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for folder in moves:
        move_up(os.fsdecode(folder))
    for path in paths:
        # A process that is still dying can put a file back.
        for _ in range(20):
            shutil.rmtree(path, ignore_errors=True)
            if not os.path.exists(path):
                break
            time.sleep(0.05)


if __name__ == "__main__":
    main()
