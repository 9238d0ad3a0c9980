"""How many threads a launch gets. It depends on the shape of the work alone, so results are the same on any card."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from nbcompiler.passes.cuda.nests import BLOCK, COLUMNS, TILES

BLOCK_BITS, WARP = 8, 32
"""A block has 256 threads."""
FULL = 1 << 18
"""About as many threads as a large GPU runs at once."""
ITERATIONS_PER_LANE = 16


class Sharing(NamedTuple):
    """What a kernel's text has decided."""

    across: str
    copies: int
    """How many iterations a lane takes in one step, so that their loads are in flight together."""
    is_even: bool
    """Whether all iterations take equally long."""


class Geometry(NamedTuple):
    blocks: int
    lane_bits: int
    teams: int
    piece: int
    """For `tiles`: how many iterations of the last loop go to one team, and how many such pieces it has."""
    pieces: int


def constants(block_bits: int = BLOCK_BITS, warp: int = WARP) -> dict[str, int]:
    """What the capitals in a kernel's source stand for."""
    return {"BLOCK_BITS": block_bits, "THREADS": 1 << block_bits, "WIDE": 1 << _wide_bits(block_bits), "WARP": warp}


def _wide_bits(block_bits: int) -> int:
    """A wide team has a warp's lanes or more. A simulator's small block has wide teams too."""
    return min(block_bits - 1, _bits_for(WARP))


def _ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def _bits_for(count: int) -> int:
    return max(count - 1, 0).bit_length()


@lru_cache(maxsize=1024)
def geometry(sharing: Sharing, iterations: int, length: int, block_bits: int) -> Geometry:
    """`iterations` is that of all the `teams` loops together, and `length` that of the loops which lanes share."""
    across, copies, is_even = sharing
    length, piece, pieces = max(length, 0), 0, 1
    to_fill = _bits_for(_ceil_div(FULL, max(iterations, 1)))
    most = min(max((length // copies).bit_length() - 1, 0), block_bits)  # so that each lane has a whole step
    if across == TILES:
        lane_bits = min(max(length.bit_length() - 1, 0), _wide_bits(block_bits))
        step = copies << lane_bits
        steps = max(min(iterations * length // (4 * FULL), ITERATIONS_PER_LANE) // copies, 1) if is_even else 1
        pieces = _ceil_div(length, step * steps)
        piece = step * _ceil_div(length, step * max(pieces, 1))
    elif across == BLOCK:
        lane_bits = block_bits
    elif across == COLUMNS:  # a warp's worth of neighbouring columns, unless there are few
        lane_bits = min(to_fill, max(to_fill - 3, 3), most)
    else:  # enough lanes that each load uses whole sectors of memory
        busy = max(_bits_for(_ceil_div(length, ITERATIONS_PER_LANE)), to_fill, 3)
        lane_bits = min(busy, most)
    teams = iterations * pieces
    return Geometry(_ceil_div(teams, 1 << (block_bits - lane_bits)), lane_bits, teams, piece, pieces)
