"""The routines of `scipy.stats` whose results have known shapes."""

from scipy import stats

from nbcompiler.library.declare import library_call

library_call(stats.mode, kind="scipy::stats.mode")
