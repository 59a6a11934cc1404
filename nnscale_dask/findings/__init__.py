"""What was guessed, left out or noticed about a table. `report/findings` puts each kind into words."""
