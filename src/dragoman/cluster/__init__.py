"""Workers that share a database. It does all of the coordinating."""
