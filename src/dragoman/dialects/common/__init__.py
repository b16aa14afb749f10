"""What several dialects need: decoding, framing, envelopes and the interfaces they fill."""
