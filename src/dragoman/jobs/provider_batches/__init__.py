"""Running a batch's items through providers' own batch APIs."""
