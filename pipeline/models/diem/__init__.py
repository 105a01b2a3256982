"""Jason Smith's dynamic information equilibrium model: shocks, then a return to a steady rate of decay."""
