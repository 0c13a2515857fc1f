"""Clients for model APIs: three wire formats behind one interface."""
