"""What a visit found of each product, and what its gaps lack."""
