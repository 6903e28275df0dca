"""`foretrail demo`: a small shop with the middleware, simulated visitors, and the service."""
