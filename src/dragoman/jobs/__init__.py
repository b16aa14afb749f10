"""What runs on the pipeline: batches, operations and grounded answers."""
