"""The deployment that we ship: authentication, limits, and a cluster on one machine."""
