"""Give Claude real tools without giving up control."""
