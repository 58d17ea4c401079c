"""The benchmarks that docs/performance.md and docs/adaptation.md report. Run each with `python -m`."""
