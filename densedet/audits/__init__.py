"""From an audit's results to its tables and totals."""
