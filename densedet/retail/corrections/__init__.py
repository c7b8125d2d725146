"""Applying what a person has decided to a visit's photos. A correction holds for every view of what it is about."""
