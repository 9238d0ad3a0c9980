"""The quantised array type. `nn` has the ops on it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class QuantizedArray(NamedTuple):
    """Integers that stand for `scale * (raw - zero_point)`.

    The two parameters are numbers, for the whole array. Or they have an item for each channel, and are arrays that
    broadcast against `raw`, so their shape tells which axis holds the channels.
    """

    raw: np.ndarray[Any, Any]
    scale: Any
    zero_point: Any
