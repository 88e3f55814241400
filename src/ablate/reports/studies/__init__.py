"""Reports of the studies that build on trained networks."""
