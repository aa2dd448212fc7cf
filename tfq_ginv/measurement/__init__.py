"""From a circuit and its readouts to experiments, and from their shots to estimates."""
