"""The built-in simulations: Rayleigh-Benard, Couette and stratified convection."""
