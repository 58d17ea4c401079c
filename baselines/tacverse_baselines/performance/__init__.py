"""Optimizations that do not change results beyond rounding.

Each gains at least 10 % in `benchmarks/ablation.py`. `docs/performance.md` gives the figures.
"""
