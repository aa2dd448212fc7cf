"""What `InvariantNetwork` is made of for each kind of space."""
