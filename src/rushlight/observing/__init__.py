"""Reading the journal: what `explain`, the profiler and the FLOP counter share."""
