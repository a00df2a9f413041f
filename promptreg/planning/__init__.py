"""Power analysis: simulations of the decision procedure, and the choice of k."""
