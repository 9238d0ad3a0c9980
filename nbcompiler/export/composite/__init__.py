"""Ops as compositions of other ops, after TensorFlow's TFR: a function's untyped graph, with no dtype, rank or size.

This is optional reading, since nothing else uses it. `desugar` rewrites the syntax that would need the heap or Python,
and `inline` removes the calls of helpers. `body` then walks the graph, giving each value one of the few types in
`types`, and `module` puts the functions in order. `nb.irdl.mlir` declares the dialect.
"""
