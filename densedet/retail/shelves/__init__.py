"""What one photo shows of its shelves: edges, rows, gaps and faults."""
