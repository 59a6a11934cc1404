"""One path from any table to features and labels: open a source, choose columns, survey them, encode them."""
