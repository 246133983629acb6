"""SG-TheoPouLA and SG-TULA as PyTorch optimisers."""

from ._theopoula import SGTheoPouLA
from ._tula import SGTULA

__all__ = ["SGTULA", "SGTheoPouLA"]
