"""What every layer uses: errors, secrets, usage and formatting."""
