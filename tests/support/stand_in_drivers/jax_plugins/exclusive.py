"""A STAND-IN PJRT platform: XLA's CPU client behind a lock, so that like a TPU it belongs to one process.

The file $STAND_IN_DEVICE is the lock, and gets a line for each process that claims it.
"""

import fcntl
import os

from jax._src import xla_bridge


def claim():
    device = os.open(os.environ["STAND_IN_DEVICE"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    try:
        fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RuntimeError("ABORTED: The TPU is already in use by another process") from None
    os.write(device, f"{os.getpid()}\n".encode())
    return xla_bridge.make_cpu_client()


def initialize():
    xla_bridge.register_backend_factory("exclusive", claim)
