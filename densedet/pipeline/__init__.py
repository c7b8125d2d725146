"""Stages over a store. Running a command means computing, on workers, what the store lacks.

Only this package imports Ray, and only once its environment is set.
"""
