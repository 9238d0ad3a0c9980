"""Loop transformations: fusion, distribution, unroll-and-jam, peeling and parallelisation."""
