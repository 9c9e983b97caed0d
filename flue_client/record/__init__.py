"""What a run leaves behind, outside the checkout."""
