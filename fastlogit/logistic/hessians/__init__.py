"""The loss's Hessian, and the approximations that precondition it."""
