"""The workers as Ray actors, on this machine or a cluster. Nothing else imports Ray."""
