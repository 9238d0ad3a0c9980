"""The functions that generated code calls, as LLVM instructions."""
