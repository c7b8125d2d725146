"""Which photos show the same scene, and how one lies on another. It knows no shelves."""
