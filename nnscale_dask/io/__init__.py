"""Tables in; stores in and out."""
