"""A fitted detector beside its model, for live agents. Only guard.py imports torch."""
