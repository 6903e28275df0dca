"""Learns how people move through a web site and says what they will ask for next."""
