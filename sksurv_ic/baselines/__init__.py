"""How a baseline curve is held."""
