"""How many threads a launch gets. It depends on the shape of the work alone, so results are the same on any card."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from nbcompiler.passes.cuda.nests import COLUMNS, TILES

BLOCK_BITS, WARP = 8, 32
"""A block has 256 threads."""
FULL = 1 << 18
"""About as many threads as a large GPU runs at once."""
TURNS_FOR_A_LANE = 16


class Sharing(NamedTuple):
    """What a kernel's text has decided."""

    across: str
    copies: int
    """How many turns a lane takes in one step, so that their loads are in flight together."""
    is_even: bool
    """Whether all turns take equally long."""


class Geometry(NamedTuple):
    """All but `blocks` are the first arguments of every kernel."""

    teams: int
    lane_bits: int
    piece: int
    pieces: int
    blocks: int


def _ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def _bits_for(count: int) -> int:
    return max(count - 1, 0).bit_length()


@lru_cache(maxsize=1024)
def geometry(sharing: Sharing, turns: int, length: int, block_bits: int) -> Geometry:
    """`turns` is that of all the `teams` loops together, and `length` that of the loops which lanes share."""
    across, copies, is_even = sharing
    length, piece, pieces = max(length, 0), 0, 1
    to_fill = _bits_for(_ceil_div(FULL, max(turns, 1)))
    if across == TILES:
        lane_bits = min(_bits_for(_ceil_div(length, copies)), _bits_for(WARP), block_bits)
        step = copies << lane_bits
        steps = max(min(turns * length // (4 * FULL), TURNS_FOR_A_LANE) // copies, 1) if is_even else 1
        pieces = _ceil_div(length, step * steps)
        piece = step * _ceil_div(length, step * max(pieces, 1))
    elif across == COLUMNS:  # a warp's worth of neighbouring columns, unless there are few
        lane_bits = min(to_fill, max(to_fill - 3, 3), _bits_for(_ceil_div(length, copies)), block_bits)
    else:  # enough lanes that each load uses whole sectors of memory
        busy = max(_bits_for(_ceil_div(length, TURNS_FOR_A_LANE)), to_fill, 3)
        lane_bits = min(busy, _bits_for(_ceil_div(length, copies)), block_bits)
    teams = turns * pieces
    return Geometry(teams, lane_bits, piece, pieces, _ceil_div(teams, 1 << (block_bits - lane_bits)))
