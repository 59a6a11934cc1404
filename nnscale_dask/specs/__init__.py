"""Every setting and its help text, declared once for functions, commands and flows."""
