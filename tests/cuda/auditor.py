"""A device that runs kernels in one fixed order, with warps and shuffles, and refuses races and stray accesses.

Numba's simulator has no shuffles, and a missing barrier rarely changes its answer. Here each thread is a generator
that yields at a barrier or a shuffle. Two accesses to one address race if either writes and no barrier parts them.
"""

import collections
import re
import weakref
from types import SimpleNamespace

import numpy as np

from nbcompiler.backends.cuda.geometry import constants
from nbcompiler.runtime.cuda.simulator import Pointer, Simulator, arguments_of, kernel_from

WARP = 2
SHARED_BYTES = 48 << 10


class Race(AssertionError):
    pass


class Auditor(Simulator):
    block_bits = 3

    def __init__(self):
        super().__init__()
        self.blocks = weakref.WeakValueDictionary({self.stopping: self._stopping})
        self.counts = collections.Counter()
        self.traffic = 0
        """How many bytes of the device's memory each kernel has read, and how many it has written, in all."""
        self.edit = lambda source: source

    def allocate(self, size):
        memory = super().allocate(size)
        self.blocks[memory.ptr] = memory.block
        self.counts["allocations"] += 1
        return memory

    def holds(self, address):
        return any(0 <= address - start < block.nbytes for start, block in self.blocks.items())

    def copy(self, target, source, size):
        assert self.holds(target) != self.holds(source), "a copy must cross"
        self.counts["uploads" if self.holds(target) else "downloads"] += 1
        super().copy(target, source, size)

    def launch(self, launch):
        self.counts["launches"] += 1
        super().launch(launch)

    def graph(self, launches):
        replay = super().graph(launches)
        self.counts["graphs"] += 1
        return lambda: (self.counts.update(["launches"]), replay())

    def run(self, given):
        self.counts["kernels"] += 1
        launch = _Launch(self)
        text = self.edit(given.code.source).replace("cuda.syncthreads()", "yield")
        text = re.sub(r"cuda.shfl_xor_sync\(\d+, (.+?), (gap_\d+)\)", r"(yield \1, \2)", text) + "    return; yield\n"
        text = re.sub(r"(\w+) = cuda.shared.array\(", r"\1 = cuda.shared('\1', ", text)
        kernel = kernel_from(text, cuda=launch, **constants(self.block_bits, WARP))
        kernel.__globals__.update(
            {name: launch.atomic(f) for name, f in kernel.__globals__.items() if name.startswith(("update_", "glance"))}
        )
        values = arguments_of(given, launch.pointer)
        with np.errstate(all="ignore"):
            for block in reversed(range(given.blocks)):
                launch.run_block(block, [kernel(*values) for _ in range(1 << self.block_bits)])
        self.traffic += launch.traffic()


class _Launch:
    """Also stands for the `cuda` module."""

    def __init__(self, device):
        self.device, self.accesses, self.is_atomic = device, collections.defaultdict(dict), False
        self.spans = [(start, start + block.nbytes) for start, block in device.blocks.items()]
        self.threadIdx, self.blockIdx = SimpleNamespace(x=0), SimpleNamespace(x=0)
        self.boards, self.touched, launch = {}, {}, self

        class Watched(Pointer):
            def __getitem__(self, offset):
                launch.note(self.at(offset), "read")
                launch.touched[self.at(offset), "read"] = self.dtype.itemsize
                return super().__getitem__(offset)

            def __setitem__(self, offset, value):
                launch.note(self.at(offset), self.dtype.type(value).tobytes())
                launch.touched[self.at(offset), "write"] = self.dtype.itemsize
                super().__setitem__(offset, value)

        self.pointer = Watched

    def traffic(self):
        return sum(size for (address, _), size in self.touched.items() if self.device.holds(address))

    def shared(self, name, count, element):
        if (name := (name, self.blockIdx.x)) not in self.boards:
            self.boards[name] = board = np.full(count, 77, element)
            own = (each.nbytes for (_, block), each in self.boards.items() if block == self.blockIdx.x)
            assert sum(own) <= SHARED_BYTES, "a block has too much shared memory"
            self.spans.append((board.ctypes.data, board.ctypes.data + board.nbytes))
        return self.pointer(self.boards[name].ctypes.data, element)

    def atomic(self, update):
        def run(*arguments):
            self.is_atomic = True
            try:
                return update(*arguments)
            finally:
                self.is_atomic = False

        return run

    def note(self, address, what):
        """Threads may all read, all update atomically, or all write the same bytes."""
        assert any(start <= address < stop for start, stop in self.spans), "an access is outside the device's memory"
        block, thread, what = self.blockIdx.x, self.threadIdx.x, "atomic" if self.is_atomic else what
        earlier = self.accesses[address]
        for others in (others for other_what, others in earlier.items() if other_what != what):
            for other_block, other_thread, epoch in others:
                if other_block != block or (other_thread != thread and epoch == self.epoch):
                    raise Race(f"threads {other_thread} and {thread} of blocks {other_block} and {block} race")
        earlier.setdefault(what, set()).add((block, thread, self.epoch))

    def run_block(self, block, threads):
        self.blockIdx.x, self.epoch = block, 0
        waiting, ready = {}, dict.fromkeys(range(len(threads)))
        while ready:
            for self.threadIdx.x, sent in ready.items():
                try:
                    waiting[self.threadIdx.x] = threads[self.threadIdx.x].send(sent)
                except StopIteration:
                    waiting.pop(self.threadIdx.x, None)
            if shuffling := {thread: request for thread, request in waiting.items() if request}:
                assert all(gap < WARP for _, gap in shuffling.values())
                ready = {thread: shuffling[thread ^ int(gap)][0] for thread, (_, gap) in shuffling.items()}
            else:
                ready, self.epoch = dict.fromkeys(waiting), self.epoch + 1
