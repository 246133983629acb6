"""Tamed Langevin sampling for NumPy. The PyTorch optimisers are in `sgtula.torch`."""

import importlib
from typing import TYPE_CHECKING

try:
    from . import _native
except ImportError as error:
    if "libcuda" not in str(error):
        raise
    raise ImportError(
        "sgtula was built with the feature cuda, and needs NVIDIA's driver: "
        "install that, or build sgtula again without the feature"
    ) from error

from . import potentials
from ._results import ConvergenceWarning, Minimum, Samples
from ._sampling import minimize, sample

__all__ = ["ConvergenceWarning", "Minimum", "Samples", "minimize", "potentials", "sample"]
__version__: str = _native.VERSION

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name):
        """Imports PyTorch only for those who use it."""
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
