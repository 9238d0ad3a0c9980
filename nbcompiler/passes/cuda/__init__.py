"""The passes that only a compilation for a GPU has.

A region on a GPU is still driven by machine code on the CPU, which does its control flow and its sums on sizes. All
that touches an element of an array is in a kernel.
"""
