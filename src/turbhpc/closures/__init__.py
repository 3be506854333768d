"""Models of the subgrid stress and flux, behind one interface, and their scores."""
