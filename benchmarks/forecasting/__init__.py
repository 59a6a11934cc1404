"""Building, calibrating and scoring the forecast."""
