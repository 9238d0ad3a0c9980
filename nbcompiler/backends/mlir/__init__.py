"""IR as MLIR text: a program that runs (`program.py`), or ops as compositions of other ops (`composite/`)."""
