"""What has changed between two visits."""
