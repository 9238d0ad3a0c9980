"""Lowered code as loops that people can read: pseudo-code, dependences, schedules and pictures."""
