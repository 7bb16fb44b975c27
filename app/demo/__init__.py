"""A generated shop, for `nextbuy demo`, the tests and the benchmarks."""
