"""Binary problems on arrays in, solutions with their certificates out."""
