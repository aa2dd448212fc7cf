"""TensorFlow Quantum as a backend, and its forms of circuits."""
