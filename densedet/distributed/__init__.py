"""Running tasks on Ray. Only this package imports it, and only once its environment is set."""
