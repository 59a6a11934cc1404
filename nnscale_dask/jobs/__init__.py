"""Resumable jobs, their one runner, and the cluster."""
