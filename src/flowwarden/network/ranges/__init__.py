"""Counts that are over their limits: who is behind them, which attack they are, and their words."""
