"""The published releases of jaxlib."""

from reducer.errors import BadInput
from reducer.runtime.environments import Python, installable_versions
from reducer.runtime.workspace import Workspace
from reducer.targets.releases import Release, rank_of

_OLDEST = (0, 4, 23)
#: Older ones were built against NumPy 1, and do not say so.
_FIRST_FOR_NUMPY_2 = (0, 4, 27)
_EXTRAS = {"xla-cpu": "", "xla-cuda": "[cuda12]", "xla-tpu": "[tpu]"}


def published(name: str, workspace: Workspace) -> list[Release]:
    """Lists the releases that the engine runs on."""
    if name not in _EXTRAS:
        raise BadInput(f"the releases of {name} do not follow jaxlib's; run repro.sh in each environment instead")
    versions = installable_versions(("jax", "jaxlib"), workspace)
    return [_release(version, name, python) for version, python in versions.items() if rank_of(version)[1:] >= _OLDEST]


def _release(version: str, name: str, python: Python) -> Release:
    limits = ("numpy<2", "scipy<1.13") if rank_of(version)[1:] < _FIRST_FOR_NUMPY_2 else ()
    return Release(rank_of(version), version, (f"jax{_EXTRAS[name]}=={version}", f"jaxlib=={version}", *limits), python)
