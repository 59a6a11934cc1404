"""Large tables and large clusters."""
