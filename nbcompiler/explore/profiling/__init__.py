"""The line profiler: marks in native code, samples of a run, and what they say of each line."""
