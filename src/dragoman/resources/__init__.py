"""What a request can refer to, or needs put back."""
