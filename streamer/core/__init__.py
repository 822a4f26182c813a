"""Messages, nodes, graphs and the runtime that runs them. Knows no sensor and no transport."""
