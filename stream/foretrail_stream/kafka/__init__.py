"""The service across processes: a publisher, workers that own partitions, and nodes that answer for them all."""
