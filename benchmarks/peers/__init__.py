"""flue-client beside its peers, against one scripted server. See docs/benchmarks.md."""
