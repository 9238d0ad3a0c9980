"""The ops on the native heap, whose words `abi/heap_layout.py` lays out."""

from nbcompiler.ir.schema import Effect, Level, declare

declare("heap::new", "words", Level.NATIVE, effects=Effect.ALLOCATES)  # all zeros
declare("heap::get", "address", Level.NATIVE, effects=Effect.READS)
declare("heap::set", "address, value", Level.NATIVE, effects=Effect.WRITES)
declare("heap::copy", "target, source, words", Level.NATIVE, effects=Effect.READS | Effect.WRITES)
# The operands are those of `abi.rehash`.
declare("heap::rehash", "header, block, wanted, width, is_log", Level.NATIVE, effects=Effect.READS | Effect.WRITES)
# Frees, if enough has been allocated to make it worth while, whatever the checkpoint's values cannot reach.
declare("heap::collect", "checkpoint", Level.NATIVE, effects=Effect.WRITES)
