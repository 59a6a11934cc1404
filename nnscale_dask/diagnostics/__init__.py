"""What a table's rows say beyond their curve: checks, advice and suspect rows."""
