"""The embedded model's accuracy as a safety rater and at grounded answers."""
