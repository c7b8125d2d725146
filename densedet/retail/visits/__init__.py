"""Where and when each photo was taken, and which ones count."""
