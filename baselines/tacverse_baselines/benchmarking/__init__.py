"""Plan the studies of a benchmark, and execute the runs that are missing."""
