"""The pipeline that a call goes through, and the emulations."""
