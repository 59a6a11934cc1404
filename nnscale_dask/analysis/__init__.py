"""What measured curves say."""
