"""What the line profiler needs of the machine: samples of where a thread is, and the limits of speed."""
