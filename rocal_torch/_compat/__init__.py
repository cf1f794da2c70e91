"""The parts of `rocal_torch.compat`, with a module for each group of functions."""
