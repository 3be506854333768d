"""The built-in simulations: Rayleigh-Benard convection and convective Couette flow."""
