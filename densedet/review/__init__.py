"""Correcting an audit in a browser: the queue, the file that takes each decision, and the server."""
