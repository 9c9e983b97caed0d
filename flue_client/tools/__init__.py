"""The model's tools: one file each."""
