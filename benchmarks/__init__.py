"""Speed, memory and detection quality, beside the peers in the same run."""
