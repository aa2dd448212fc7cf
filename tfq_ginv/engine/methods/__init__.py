"""The ways to simulate a circuit."""
