"""Names for the array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Matrix = NDArray[Any]
"""In single or double precision."""
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]
