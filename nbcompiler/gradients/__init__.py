"""`grad` and `value_and_grad`. The passes that they add are in `passes/gradients`."""
